//! Mapped and sharded files, and the writer that leaves them whole.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use safetensors::SafeTensors;
use sinew_files::*;
use sinew_ops_core::DType;
use sinew_ops_cpu::cpu;
use sinew_testkit::{Dice, assert_error, device, in_own_process, scattered};
use tempfile::TempDir;

/// Enough for a file to be mapped, and a tensor to be lent.
const LARGE: usize = 1 << 19;

fn filled(value: f32) -> BTreeMap<String, Tensor> {
    [("x".to_owned(), Tensor::from_vec(vec![value; LARGE], [LARGE / 8, 8], cpu()).unwrap())].into()
}

fn saved(tensors: &BTreeMap<String, Tensor>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    save_safetensors(&path, tensors).unwrap();
    (folder, path)
}

fn range(x: &Tensor) -> [f32; 2] {
    [x.min(..), x.max(..)].map(|bound| bound.unwrap().item().unwrap())
}

fn every_dtype() -> BTreeMap<String, Tensor> {
    let sample = |dtype| scattered(&Dice(1).tensor(&[3, 257], dtype), true)?.unsqueeze(0)?.broadcast_to([90, 3, 257]);
    let mut tensors = BTreeMap::from_iter(DType::ALL.iter().map(|&dtype| (dtype.to_string(), sample(dtype).unwrap())));
    tensors.extend(filled(1.0));
    tensors.insert("empty".into(), Dice(1).tensor(&[2, 0], DType::F32));
    tensors.insert("scalar".into(), Dice(1).tensor(&[], DType::F32));
    tensors
}

#[test]
fn the_bytes_are_those_that_the_safetensors_crate_writes() -> Result<()> {
    let (tensors, (_folder, path)) = (every_dtype(), saved(&BTreeMap::new()));
    save_safetensors_with(&path, &tensors, "key", "value")?;
    let ours = fs::read(&path).unwrap();
    let parsed = SafeTensors::deserialize(&ours).unwrap();
    for (name, tensor) in &tensors {
        assert!(parsed.tensor(name).unwrap().data() == tensor.to_le_bytes()?, "{name}");
    }
    let theirs = safetensors::serialize(parsed.iter(), Some([("key".into(), "value".into())].into())).unwrap();
    assert!(ours == theirs && ours == to_safetensors_with(&tensors, "key", "value")?);
    assert_eq!(Archive::open(&path)?.metadata("key"), Some("value"));
    Ok(())
}

#[test]
fn every_dtype_loads_at_any_alignment_mapped_or_not() -> Result<()> {
    let (_folder, path) = saved(&every_dtype());
    let whole = fs::read(&path).unwrap();
    let length = u64::from_le_bytes(*whole.first_chunk().unwrap());
    let (header, data) = whole[8..].split_at(length as usize);
    for padding in [0, 1, 2, 4] {
        let parts = [&(length + padding).to_le_bytes(), header, &vec![b' '; padding as usize], data];
        fs::write(&path, parts.concat()).unwrap();
        assert!(to_safetensors(&load_safetensors(&path, device())?)? == whole);
        // A file that is open for writing is not mapped.
        let _writer = File::options().write(true).open(&path).unwrap();
        assert!(to_safetensors(&load_safetensors(&path, device())?)? == whole);
    }
    Ok(())
}

#[test]
fn any_byte_but_zero_is_true() -> Result<()> {
    let (_folder, path) = saved(&[("x".to_owned(), Tensor::zeros([4 * LARGE], DType::Bool, cpu())?)].into());
    let mut bytes = fs::read(&path).unwrap();
    *bytes.last_mut().unwrap() = 6;
    fs::write(&path, bytes).unwrap();
    assert_eq!(Archive::open(&path)?.tensor("x", cpu())?.cast(DType::I32)?.sum(..)?.item::<i64>()?, 1);
    Ok(())
}

/// In a process of its own, since a child that another test starts could hold the file open for writing.
#[test]
#[cfg(target_os = "linux")]
fn a_large_tensor_is_lent() {
    in_own_process(&[], || {
        let (_folder, path) = saved(&filled(1.0));
        let archive = Archive::open(&path).unwrap();
        let [first, second] = [(); 2].map(|()| archive.tensor("x", cpu()).unwrap());
        assert_eq!(first.as_slice::<f32>().unwrap().as_ptr(), second.as_slice::<f32>().unwrap().as_ptr());
    });
}

#[test]
fn a_write_to_a_lent_tensor_changes_nothing_else() -> Result<()> {
    let (_folder, path) = saved(&filled(1.0));
    let archive = Archive::open(&path)?;
    let (mut set, mut added) = (archive.tensor("x", cpu())?, archive.tensor("x", cpu())?);
    set.as_slice_mut::<f32>()?[0] = 5.0;
    added.add_in_place(&set)?;
    assert_eq!([&set, &added, &archive.tensor("x", cpu())?].map(range), [[1.0, 5.0], [2.0, 6.0], [1.0, 1.0]]);
    assert!(fs::read(&path).unwrap() == to_safetensors(&filled(1.0))?);
    Ok(())
}

#[test]
fn a_loaded_tensor_keeps_its_values_whatever_becomes_of_the_file() {
    let changes: [fn(&Path); 5] = [
        |path| save_safetensors(path, &filled(2.0)).unwrap(),
        |path| fs::write(path, to_safetensors(&filled(2.0)).unwrap()).unwrap(),
        |path| File::options().write(true).open(path).unwrap().write_all(&vec![0; LARGE]).unwrap(),
        |path| drop(File::create(path).unwrap()),
        |path| fs::remove_file(path).unwrap(),
    ];
    in_own_process(&[], || {
        for change in changes {
            let (_folder, path) = saved(&filled(1.0));
            let tensors = load_safetensors(&path, cpu()).unwrap();
            std::thread::scope(|scope| {
                let writer = scope.spawn(|| change(&path));
                while !writer.is_finished() {
                    assert_eq!(range(&tensors["x"]), [1.0, 1.0]);
                }
            });
            // Saving releases pages, which must not lose those of a private copy.
            save_safetensors(&path, &tensors).unwrap();
            assert_eq!(range(&tensors["x"]), [1.0, 1.0]);
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_mapped_archive_still_gives_the_old_tensors_after_its_file_is_overwritten() {
    in_own_process(&[], || {
        let (_folder, path) = saved(&every_dtype());
        let whole = fs::read(&path).unwrap();
        let archive = Archive::open(&path).unwrap();
        fs::write(&path, "other").unwrap();
        assert!(to_safetensors(&archive.tensors(cpu()).unwrap()).unwrap() == whole);
    });
}

#[test]
fn an_unmapped_file_that_changes_is_an_error() -> Result<()> {
    let (_folder, path) = saved(&filled(1.0));
    let writer = File::options().write(true).open(&path).unwrap();
    let archive = Archive::open(&path)?;
    writer.set_len(1000).unwrap();
    assert_error(archive.tensor("x", cpu()), "tensor \"x\": the file was changed after it was opened");
    Ok(())
}

#[test]
fn shards_are_found_through_their_index() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for (file, names, value) in [("1.st", ["a", "both"], 1), ("2.st", ["b", "both"], 2), ("3.st", ["c", "spare"], 3)] {
        let tensors = names.map(|name| (name.to_owned(), Tensor::new(value, cpu()).unwrap()));
        save_safetensors(folder.path().join(file), &tensors.into())?;
    }
    let open = |map: &str| {
        let index = format!(r#"{{"metadata": {{"total_size": 8}}, "weight_map": {map}}}"#);
        fs::write(folder.path().join("model.safetensors.index.json"), index).unwrap();
        Archive::open_folder(&folder)
    };
    let archive = open(r#"{"a": "1.st", "both": "1.st", "b": "2.st", "c": "3.st"}"#)?;
    assert!(archive.names().eq(["a", "b", "both", "c", "spare"]));
    assert!(archive.tensors(device())?.values().map(|x| x.item::<i32>().unwrap()).eq([1, 2, 1, 3, 3]));
    assert_error(archive.tensor("d", cpu()), "index.json: there is no tensor \"d\"");

    let absolute = serde_json::json!({"a": folder.path().join("1.st")}).to_string();
    let refused = [
        (r#"{"a": "../1.st"}"#, "the shard \"../1.st\" is not a path inside this folder"),
        (&absolute, "is not a path inside this folder"),
        (r#"{"a": ""}"#, "this is not a regular file"),
        (r#"{"a": "4.st"}"#, "4.st"),
        (r#"{"a": "2.st"}"#, "tensor \"a\": it is missing from 2.st"),
        (r#"{"a": "1.st", "b": "2.st"}"#, "tensor \"both\": it is not listed, and is in both 1.st and 2.st"),
        (r#"{"a": 1}"#, "`weight_map`: invalid type"),
        (&"[".repeat(100_000), "recursion limit"),
    ];
    refused.into_iter().for_each(|(map, words)| assert_error(open(map), words));
    Ok(())
}

#[test]
fn a_failed_write_leaves_the_file_and_no_draft() {
    let (folder, path) = saved(&filled(1.0));
    let fail = |file: &mut dyn Write| {
        file.write_all(&[0; 100_000]).unwrap();
        Err(Error::invalid("given up"))
    };
    assert_error(replace_file(&path, fail), "given up");
    assert_eq!(range(&load_safetensors(&path, cpu()).unwrap()["x"]), [1.0, 1.0]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    let absent = folder.path().join("absent/x");
    let message = replace_file(&absent, fail).unwrap_err().to_string();
    assert!(message.contains(absent.to_str().unwrap()) && !message.contains("partial"), "{message}");

    let plain = File::create(folder.path().join("plain")).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions(), plain.metadata().unwrap().permissions());
}
