//! The columns of CoNLL: a word and its tags on each line, and a blank line after each sentence.

use super::iob::{EntityTag, to_iob2};
use super::{TagColumn, TextColumns, read_records, read_sentences};
use crate::lines::{Line, Lines};
use crate::source::DOCUMENT_START;
use crate::stream::Reader;
use crate::{Column, Example, Examples, Format, Input, Label, Origin, Result, Source};

/// The lines that show what a file holds.
const SAMPLE: usize = 200;

/// Reads sentences as [`Input::Words`], with [`Label::Tags`] in IOB2 if it `needs_label`. The file may have any
/// [scheme](EntityTag::parse).
///
/// It takes the columns of CoNLL, or JSON Lines with `words` and `tags`. The tag is in the last column, unless the
/// options or `tag_column` give another's position. Without labels it also takes [raw texts](read_records).
pub fn read_entities(mut source: Source, tag_column: Option<i64>, needs_label: bool) -> Result<Examples> {
    let origin = source.origin().clone();
    let has_words = source.has_key("words")?;
    match source.format() {
        Format::JsonLines if needs_label => {
            let sentences = read_sentences(source, Some(TagColumn::default()))?;
            Ok(Examples::new(origin, sentences.map(|sentence| sentence.and_then(in_iob2))))
        }
        Format::JsonLines if has_words => read_sentences(source, None),
        Format::Conllu if !needs_label => read_sentences(source, None),
        Format::Conll | Format::Text | Format::Csv if needs_label || source.format() == Format::Conll => {
            let tag_column = match &source.options().label {
                None => tag_column,
                Some(Column::Position(at)) => Some(*at),
                Some(Column::Name(_)) => {
                    return Err(origin.error("these columns have no names; give the tag's position"));
                }
            };
            let reader = Conll::new(source, needs_label.then_some(tag_column.unwrap_or(-1)))?;
            Ok(Examples::from_reader(origin, Conll { marks_entities: true, ..reader }))
        }
        _ if needs_label => Err(source.mismatch("a word and its tag on each line")),
        _ => {
            expect_no_tags(&mut source)?;
            read_records(source, &TextColumns::default(), false)
        }
    }
}

/// Whether a file has a word on each line, and in its last column tags that mark entities.
pub fn has_entity_tags(source: &mut Source) -> Result<bool> {
    let is_columns = matches!(source.format(), Format::Conll | Format::Text | Format::Csv);
    let Some(lines) = source.lines().filter(|_| is_columns) else { return Ok(false) };
    let sample = sample(lines)?;
    // A slip in one tag is for the reader to point out.
    Ok(2 * sample.iter().filter(|line| ends_in_entity_tag(line)).count() > sample.len())
}

/// Each line of a file in columns would get an answer of its own.
fn expect_no_tags(source: &mut Source) -> Result<()> {
    let is_declared = source.options().format.is_some();
    let Some(lines) = source.lines().filter(|_| !is_declared) else { return Ok(()) };
    let is_tagged = |line: &&Line| ends_in_entity_tag(line) && fields(&line.text).len() <= 4;
    let Some(line) = lines.peek(0)?.filter(is_tagged).map(|line| line.number) else { return Ok(()) };
    Err(lines.origin().at_line(line).error("this could be a text, or a word and its tag; give --format text or conll"))
}

fn ends_in_entity_tag(line: &Line) -> bool {
    matches!(fields(&line.text)[..], [_, .., last] if EntityTag::parse(last).is_some())
}

/// The words among the first lines.
fn sample(lines: &mut Lines) -> Result<Vec<Line>> {
    let mut sample = Vec::new();
    for ahead in 0..SAMPLE {
        let Some(line) = lines.peek(ahead)? else { break };
        if !line.is_blank() && !line.text.starts_with('#') && !line.text.starts_with(DOCUMENT_START) {
            sample.push(line.clone());
        }
        if line.text.len() > u16::MAX.into() {
            break;
        }
    }
    Ok(sample)
}

/// Between tabs, a word may hold a space.
fn fields(line: &str) -> Vec<&str> {
    let line = line.trim_end_matches([' ', '\t']);
    if line.contains('\t') {
        line.split('\t').map(|field| field.trim_matches(' ')).collect()
    } else {
        line.split(' ').filter(|field| !field.is_empty()).collect()
    }
}

fn in_iob2(mut sentence: Example) -> Result<Example> {
    let tags = to_iob2(sentence.classes()).map_err(|at| not_iob(&sentence.origin, &sentence.classes()[at], ""))?;
    sentence.label = Some(Label::Tags(tags));
    Ok(sentence)
}

fn not_iob(origin: &Origin, tag: &str, advice: &str) -> crate::Error {
    origin.error(format!("expected a tag such as O, B-PER or I-PER, got {:?}{advice}", format!("{tag:.40}")))
}

pub(super) struct Conll {
    lines: Lines,
    /// The number of columns.
    width: usize,
    /// It is 1 if the words are numbered.
    word: usize,
    tag: Option<usize>,
    marks_entities: bool,
}

impl Conll {
    /// The tag's position counts from 0, or from -1 at the end.
    pub(super) fn new(source: Source, tag: Option<i64>) -> Result<Self> {
        let mut lines = source.into_lines()?.0;
        let sample = sample(&mut lines)?;
        let rows = Vec::from_iter(sample.iter().map(|line| fields(&line.text)));
        let width = rows.first().map_or(2, Vec::len);
        let number = |row: &Vec<&str>| row.first()?.parse::<usize>().ok();
        let is_counted = |pair: &[Vec<&str>]| {
            number(&pair[1]).is_some_and(|next| next == 1 || next.checked_sub(1) == number(&pair[0]))
        };
        let is_numbered = width > 1
            && rows.first().and_then(number) == Some(1)
            && rows.len() > 1
            && rows.windows(2).take(20).all(is_counted);
        let word = usize::from(is_numbered);

        let position = |at: i64| usize::try_from(if at < 0 { at + width as i64 } else { at }).ok();
        let tag = match tag.map(position) {
            None => None,
            Some(Some(at)) if word < at && at < width => Some(at),
            Some(_) => {
                let origin = lines.origin().at_line(sample.first().map_or(0, |line| line.number));
                return Err(origin.error(format!("expected a word and then its tag, among the line's {width} columns")));
            }
        };
        Ok(Self { lines, width, word, tag, marks_entities: false })
    }

    /// `#` is also a word, whose line looks like the others.
    fn is_comment(&self, line: &str, fields: &[&str]) -> bool {
        let is_tagged = || !self.marks_entities || self.tag.is_none_or(|at| EntityTag::parse(fields[at]).is_some());
        line.starts_with('#') && (self.word > 0 || fields.len() != self.width || fields[0] == "#" && !is_tagged())
    }
}

impl Reader for Conll {
    fn read(&mut self) -> Result<Option<Example>> {
        let mut words = Vec::new();
        let mut tags = Vec::new();
        let mut first_line = None;
        while let Some(line) = self.lines.next()? {
            let fields = fields(&line.text);
            let is_break = line.is_blank() || line.text.starts_with(DOCUMENT_START);
            if is_break && !words.is_empty() {
                break;
            }
            if is_break || words.is_empty() && self.is_comment(&line.text, &fields) {
                continue;
            }
            let origin = self.lines.origin().at_line(line.number);
            if fields.len() != self.width {
                return Err(origin.error(format!("expected {} columns, as before, got {}", self.width, fields.len())));
            }
            if let Some(tag) = self.tag.map(|at| fields[at]) {
                if self.marks_entities && EntityTag::parse(tag).is_none() {
                    let advice = if self.width > 2 { "; data.label or --label gives its column, from 0" } else { "" };
                    return Err(not_iob(&origin, tag, advice));
                }
                tags.push(tag.to_owned());
            }
            words.push(fields[self.word].to_owned());
            first_line.get_or_insert(origin);
        }
        let Some(origin) = first_line else { return Ok(None) };
        let sentence = origin.example(Input::Words(words), self.tag.map(|_| Label::Tags(tags)));
        if self.marks_entities && self.tag.is_some() { in_iob2(sentence).map(Some) } else { Ok(Some(sentence)) }
    }

    fn would_wait(&self) -> bool {
        self.lines.would_wait()
    }
}
