//! A folder of images with one subfolder for each class.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use sinew_registry::ops_cpu::toolkit::for_each;
use sinew_registry::{Error, Result};
use sinew_timm::{Picture, Preprocessing};

use super::{Answers, DataFile, Examples, Inputs, Labels, Rows, Values, spread};
use crate::report;

/// The most bytes that the crops of one folder may take: about 28,000 of 224 × 224.
const MAX_BYTES: u64 = 4 << 30;
/// Links that form a loop end here.
const MAX_DEPTH: usize = 16;
const EXTENSIONS: [&str; 5] = ["jpg", "jpeg", "jpe", "jfif", "png"];
/// What file managers and archivers leave among pictures, besides hidden files.
const LITTER: [&str; 4] = ["Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir"];

/// The images in `folder` and below, in order of their paths. Other files get one warning.
pub(crate) fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    list_files(folder, 0, &mut files)?;
    let is_image = |path: &PathBuf| {
        path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
    };
    let (images, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_image);
    if let Some(first) = others.first() {
        let (count, first) = (others.len(), first.display());
        report::note(format_args!("warning: skipped {count} files that are not named as PNG or JPEG, such as {first}"));
    }
    if images.is_empty() {
        return Err(Error::invalid("there is no PNG or JPEG image in this folder").within(folder.display()));
    }
    Ok(images)
}

fn list_files(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!("folders are nested more than {MAX_DEPTH} deep")).within(folder.display()));
    }
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| Error::io(folder, error))?;
    let is_litter =
        |name: &OsStr| name.as_encoded_bytes().starts_with(b".") || LITTER.iter().any(|litter| name == *litter);
    paths.retain(|path| !path.file_name().is_some_and(is_litter));
    paths.sort();
    for path in paths {
        if path.is_dir() { list_files(&path, depth + 1, files)? } else { files.push(path) }
    }
    Ok(())
}

impl DataFile {
    /// Reads each image of a folder as the RGB bytes of its crop. One that can't be read is left out, with a warning.
    pub(crate) fn images(&self, preprocessing: &Preprocessing) -> Result<Examples> {
        if !self.is_folder() {
            return Err(self.error("the model takes images: expected a folder with a subfolder for each class"));
        }
        let paths = images_in(&self.path)?;
        let classes = paths.iter().map(|path| self.class_of(path)).collect::<Result<Vec<_>>>()?;
        let (mut read, mut labels) = (Vec::new(), Labels::default());
        let inputs = self.crops(&paths, preprocessing, |index| read.push(index))?;
        read.into_iter().try_for_each(|index| labels.push(&classes[index])).map_err(|message| self.error(message))?;
        Ok(Examples { inputs, answers: Answers::Classes(labels) })
    }

    /// As [`images`](Self::images), for at most `most` of them, which need no class.
    pub(crate) fn some_images(&self, preprocessing: &Preprocessing, most: usize) -> Result<Examples> {
        if !self.is_folder() {
            return Err(self.error("the model takes images: expected a folder of them"));
        }
        let inputs = self.crops(&spread(&images_in(&self.path)?, most), preprocessing, drop)?;
        Ok(Examples { inputs, answers: Answers::Unread })
    }

    /// `on_read` is given the position of each image that could be read.
    fn crops(
        &self,
        paths: &[PathBuf],
        preprocessing: &Preprocessing,
        mut on_read: impl FnMut(usize),
    ) -> Result<Inputs> {
        let width = 3 * preprocessing.size().iter().product::<usize>();
        let most = MAX_BYTES / width as u64;
        if paths.len() as u64 > most {
            return Err(self.error(format!("there are {} images, past the limit of {most} at this size", paths.len())));
        }
        self.expect_room(paths.len(), paths.len().saturating_mul(width))?;
        let (mut bytes, mut outcomes) = (vec![0; paths.len() * width], Vec::from_iter(paths.iter().map(|_| Ok(()))));
        for_each(paths.iter().zip(bytes.chunks_exact_mut(width)).zip(&mut outcomes), |((path, crop), outcome)| {
            *outcome = Picture::open(path).map(|picture| crop.copy_from_slice(&preprocessing.crop(&picture)));
        });
        let mut count = 0;
        for (index, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                Ok(()) => {
                    bytes.copy_within(index * width..(index + 1) * width, count * width);
                    count += 1;
                    on_read(index);
                }
                Err(error) => report::note(format_args!("warning: skipped {error}")),
            }
        }
        bytes.truncate(count * width);
        Ok(Inputs::Rows(Rows { values: Values::Bytes(bytes), width }))
    }

    fn class_of(&self, image: &Path) -> Result<String> {
        let class = image.strip_prefix(&self.path).ok().and_then(|inside| inside.parent()?.iter().next());
        let loose =
            || Error::invalid("expected each image in a subfolder that names its class").within(image.display());
        class.map(|name| name.to_string_lossy().into_owned()).ok_or_else(loose)
    }
}
