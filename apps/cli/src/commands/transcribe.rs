//! `sinew predict` on recordings.

use std::io::{self, Write};
use std::path::PathBuf;

use sinew_tasks::{Answer, Error, Pipeline, Recording, Result, Transcript, TranscriptionOptions};

use crate::report;

#[derive(clap::Args)]
#[command(next_help_heading = "Speech")]
pub(crate) struct Speech {
    /// The language that is spoken, such as fr; without this it is detected
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Print each phrase with its start and end in seconds
    #[arg(long)]
    timestamps: bool,
    /// Print one recording's subtitles, as SRT
    #[arg(long, conflicts_with = "json")]
    srt: bool,
}

impl Speech {
    pub(crate) fn is_given(&self) -> bool {
        self.language.is_some() || self.timestamps || self.srt
    }

    /// Goes on after a bad recording, but not once the results cannot be written.
    pub(crate) fn run(&self, pipeline: &Pipeline, paths: &[PathBuf], as_json: bool) -> Result<()> {
        if !pipeline.takes_audio() {
            return Err(Error::invalid("--language, --timestamps and --srt are for a model that transcribes speech"));
        }
        if self.srt && paths.len() > 1 {
            return Err(Error::invalid("--srt prints the subtitles of one recording, but there are several"));
        }
        let mut options = TranscriptionOptions::default();
        options.language = self.language.clone();
        options.timestamps = self.timestamps || self.srt;
        let mut failures = 0;
        for path in paths {
            match Recording::open(path).and_then(|recording| pipeline.transcribe(recording, &options)) {
                Ok(transcript) => self.print(transcript, as_json).map_err(report::output_error)?,
                Err(error) if paths.len() == 1 => return Err(error),
                Err(error) => {
                    report::note(format_args!("error: {error}"));
                    failures += 1;
                }
            }
        }
        if failures == 0 { Ok(()) } else { Err(Error::invalid(format!("{failures} of {} inputs failed", paths.len()))) }
    }

    fn print(&self, transcript: Transcript, as_json: bool) -> io::Result<()> {
        let mut output = io::stdout().lock();
        match transcript.to_srt().filter(|_| self.srt) {
            Some(subtitles) => write!(output, "{subtitles}"),
            None if as_json => writeln!(output, "{}", serde_json::to_string(&transcript)?),
            None => writeln!(output, "{}", Answer::Transcript(transcript)),
        }
    }
}
