//! Austin Appleby's MurmurHash functions, which Thinc and spaCy turn strings and ids into rows with.
//! They are not for cryptography.
//!
//! ```
//! use sinew_ops_core::sequence::murmur;
//!
//! let apple = murmur::hash64a(b"apple", 1);
//! assert_eq!(apple, 8566208034543834098);
//! assert_eq!(murmur::x64_128(&apple.to_le_bytes(), 8), [2653853934, 3922826080, 3980780901, 3736755472]);
//! ```

/// Up to eight bytes as a little-endian number.
#[inline]
fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// MurmurHash64A.
#[inline]
pub fn hash64a(bytes: &[u8], seed: u64) -> u64 {
    let multiply = |x: u64| x.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |x: u64| x ^ (x >> 47);
    let (blocks, tail) = bytes.as_chunks();
    let mut hash = seed ^ multiply(bytes.len() as u64);
    for &block in blocks {
        hash = multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(block)))));
    }
    if !tail.is_empty() {
        hash = multiply(hash ^ word(tail));
    }
    fold(multiply(fold(hash)))
}

/// MurmurHash3_x86_32.
#[inline]
pub fn x86_32(bytes: &[u8], seed: u32) -> u32 {
    let scramble = |k: u32| k.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (blocks, tail) = bytes.as_chunks();
    let mut hash = seed;
    for &block in blocks {
        hash = (hash ^ scramble(u32::from_le_bytes(block))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= scramble(word(tail) as u32) ^ bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}

/// MurmurHash3_x64_128, lowest word first.
#[inline]
pub fn x64_128(bytes: &[u8], seed: u32) -> [u32; 4] {
    const C1: u64 = 0x87c3_7b91_1142_53d5;
    const C2: u64 = 0x4cf5_ad43_2745_937f;
    let scramble_low = |bytes| word(bytes).wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
    let scramble_high = |bytes| word(bytes).wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);
    let cross = |low: u64, high: u64| (low.wrapping_add(high), high.wrapping_add(low.wrapping_add(high)));
    let avalanche = |mut x: u64| {
        x = (x ^ (x >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
        x = (x ^ (x >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        x ^ (x >> 33)
    };
    let (blocks, tail) = bytes.as_chunks::<16>();
    let (mut low, mut high) = (u64::from(seed), u64::from(seed));
    for block in blocks {
        low = (low ^ scramble_low(&block[..8])).rotate_left(27).wrapping_add(high);
        low = low.wrapping_mul(5).wrapping_add(0x52dc_e729);
        high = (high ^ scramble_high(&block[8..])).rotate_left(31).wrapping_add(low);
        high = high.wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let (low_tail, high_tail) = tail.split_at(tail.len().min(8));
    let len = bytes.len() as u64;
    (low, high) = cross(low ^ scramble_low(low_tail) ^ len, high ^ scramble_high(high_tail) ^ len);
    (low, high) = cross(avalanche(low), avalanche(high));
    [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]
}
