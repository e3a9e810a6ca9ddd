//! `.npy` and safetensors.

use sinew_files::*;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{Dice, assert_close, assert_error, device, scattered, tensor};

fn samples() -> impl Iterator<Item = Tensor> {
    let shapes: [&[usize]; 4] = [&[], &[3], &[2, 0], &[2, 3, 2]];
    DType::ALL
        .iter()
        .flat_map(move |&dtype| shapes.map(|shape| scattered(&Dice(1).tensor(shape, dtype), true).unwrap()))
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn npy_keeps_every_dtype_and_shape() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    for x in samples().filter(|x| x.dtype() != DType::BF16) {
        save_npy(&path, &x)?;
        let loaded = load_npy(&path, device())?;
        assert_eq!((loaded.meta(), loaded.to_le_bytes()?), (x.meta(), x.to_le_bytes()?));
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    assert_error(load_npy(folder.path().join("absent.npy"), device()), "absent.npy");
    assert_error(to_npy(&tensor(1.0).cast(DType::BF16)?), "a dtype that NumPy has, got bf16; cast it to f32");
    Ok(())
}

#[test]
fn npy_reads_both_byte_orders_and_axis_orders() -> Result<()> {
    let big_endian: Vec<u8> = [1i32, 4, 2, 5, 3, 6].iter().flat_map(|value| value.to_be_bytes()).collect();
    let cases = [
        npy("{'descr': '>i4', 'fortran_order': True, 'shape': (2, 3), }   \n", &big_endian),
        npy(r#"{"shape":(2L,3L),"descr":"|u1","fortran_order":False}"#, &[1, 2, 3, 4, 5, 6]),
        npy("{'descr': '<f2', 'fortran_order': False, 'shape': (2, 3), }", b"\0\x3c\0\x40\0\x42\0\x44\0\x45\0\x46"),
    ];
    for bytes in cases {
        assert_close(&from_npy(&bytes, device())?, &tensor([[1, 2, 3], [4, 5, 6]]), 0.0);
    }
    Ok(())
}

#[test]
fn a_mapped_npy_outlives_its_file_and_a_cut_one_is_refused() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    for count in [3, 300_000] {
        let elements: Vec<i32> = (0..count).collect();
        let bytes = to_npy(&Tensor::from_vec(elements.clone(), [elements.len() / 3, 3], device())?)?;
        std::fs::write(&path, &bytes).unwrap();
        let mapped = map_npy(&path, device())?;
        std::fs::write(&path, &bytes[..bytes.len() - 4]).unwrap();
        assert!(mapped.to_vec::<i32>()? == elements);
        assert_error(map_npy(&path, device()), "bytes, but there are");
    }
    Ok(())
}

#[test]
fn a_bad_npy_is_refused_with_its_cause() -> Result<()> {
    let header =
        |descr: &str, shape: &str| format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}");
    let cases = [
        (b"PK\x03\x04".to_vec(), "not a .npy file"),
        (npy(&header("'<f4'", "3,"), &[0; 8]), "f32[3] takes 12 bytes, but there are 8"),
        (npy(&header("'<f4'", "1000000000000,"), &[]), "takes 4000000000000 bytes"),
        (npy(&header("'<f4'", "99999999999, 99999999999"), &[]), "at most 2^40 elements"),
        (npy(&header("'<f4'", "-1,"), &[]), "not a list of at most 64 sizes"),
        (npy(&header("'|O'", "1,"), &[0; 8]), "dtype \"|O\" is not supported"),
        (npy(&header("[('a', '<f4')]", "1,"), &[0; 4]), "a list of fields"),
    ];
    cases.into_iter().for_each(|(bytes, words)| assert_error(from_npy(&bytes, device()), words));
    let whole = to_npy(&tensor([1.0f32, 2.0]))?;
    assert!((0..whole.len()).all(|len| from_npy(&whole[..len], device()).is_err()));
    Ok(())
}

#[test]
fn safetensors_keeps_every_dtype_and_refuses_a_cut_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, saved) = (folder.path().join("x.safetensors"), samples().map(|x| (x.meta().to_string(), x)).collect());
    save_safetensors(&path, &saved)?;
    let (loaded, whole) = (load_safetensors(&path, device())?, to_safetensors(&saved)?);
    assert!(loaded.iter().all(|(name, x)| *name == x.meta().to_string()));
    assert_eq!(to_safetensors(&loaded)?, whole);
    for len in [0, 7, 100, whole.len() - 1] {
        assert_error(from_safetensors(&whole[..len], device()), "not a whole safetensors file");
    }
    Ok(())
}
