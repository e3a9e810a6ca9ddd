//! What each PTX instruction does.

mod atomic;
mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod matrix;
mod moves;
mod transfer;
mod warp;

use crate::ptx::{Decoder, Parsed};

pub(crate) fn decode(op: &mut Decoder) -> Parsed {
    match op.name {
        "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" => match op.ty()? {
            ty if ty.is_integer() => integer::decode(op, ty),
            ty => float::decode(op, ty),
        },
        "addc" | "subc" | "madc" | "rem" | "mul24" | "mad24" | "sad" | "dp4a" | "dp2a" => {
            op.ty().and_then(|ty| integer::decode(op, ty))
        }
        "fma" | "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" | "copysign" | "testp" => {
            op.ty().and_then(|ty| float::decode(op, ty))
        }
        "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "shf" | "popc" | "clz" | "bfind" | "brev" | "bfe"
        | "bfi" | "prmt" | "lop3" => bits::decode(op),
        "setp" | "set" => compare::compare(op),
        "selp" => compare::select(op),
        "cvt" => convert::decode(op),
        "mov" => moves::mov(op),
        "cvta" | "isspacep" => moves::address_space(op),
        "ld" | "ldu" => transfer::load(op),
        "st" => transfer::store(op),
        "cp" => transfer::copy_async(op),
        "atom" | "red" => atomic::decode(op),
        "bar" | "barrier" => warp::barrier(op),
        "shfl" => warp::shuffle(op),
        "vote" | "match" | "redux" | "activemask" => warp::poll(op),
        "ldmatrix" => matrix::load(op),
        "mma" => matrix::multiply(op),
        // Memory is always coherent here, and time means nothing.
        "membar" | "fence" | "prefetch" | "nanosleep" => {
            op.ignore(|_| true);
            Ok(())
        }
        _ => op.unknown(),
    }
}
