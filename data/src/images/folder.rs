//! A folder of images with one subfolder for each class.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Origin, Result};

/// Pictures that can't be decoded are listed too, so that they are refused by name rather than left out.
const EXTENSIONS: [&str; 14] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "heic", "heif", "avif", "jxl"];
/// What file managers and archivers leave among pictures, besides hidden files.
const LITTER: [&str; 4] = ["Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir"];

/// The files in `folder` and below that are named as images, in order of their paths. Others get one warning in the
/// log, and hidden ones none.
pub fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let origin = Origin::file(folder);
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().min_depth(1);
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_litter(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => files.push(entry.into_path()),
            // A link that leads nowhere is one bad file, and no reason to lose the others.
            Err(error) => match error.path().filter(|path| path.is_symlink() && !path.exists()) {
                Some(link) => files.push(link.to_owned()),
                None => return Err(origin.error(error)),
            },
        }
    }
    let (images, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|path| is_image(path));
    if let Some(first) = others.first() {
        log::warn!("skipped {} files that are not named as images, such as {}", others.len(), first.display());
    }
    if images.is_empty() {
        return Err(origin.error("there is no PNG or JPEG image in this folder"));
    }
    Ok(images)
}

/// The name of the subfolder of `folder` that holds `image`.
pub fn class_of(folder: &Path, image: &Path) -> Result<String> {
    match image.strip_prefix(folder).ok().and_then(|inside| inside.parent()?.iter().next()) {
        Some(name) => Ok(name.to_string_lossy().into_owned()),
        None => Err(Origin::file(image).error("expected each image in a subfolder that names its class")),
    }
}

fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    name.as_encoded_bytes().starts_with(b".") || LITTER.iter().any(|litter| name == *litter)
}

fn is_image(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
