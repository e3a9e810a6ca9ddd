//! A program as C++.

use std::sync::OnceLock;

use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::internal::{Builder, Program, Step};
use sinew_ops_core::{DType, Result};

use super::bits;
use crate::toolkit::Source;

const BEFORE: &str = concat!(include_str!("steps.cuh"), include_str!("operands.cuh"));
const MAP: &str = include_str!("map.cuh");
const REDUCE: &str = include_str!("reduce.cuh");

pub(super) struct Code {
    pub(super) map: Source,
    pub(super) reduce: Source,
    /// The bits of the program's constants, and one spare, as C++ has no empty arrays.
    pub(super) constants: Vec<u64>,
}

impl Code {
    pub(super) fn of(program: &Program) -> &Self {
        program.attachments().get_or_insert_with(|| Self::new(program))
    }

    /// The operands of a program are its inputs, then its outputs.
    fn new(program: &Program) -> Self {
        let (mut constants, mut loads, mut steps) = (Vec::new(), String::new(), String::new());
        for (at, &(step, dtype)) in program.steps().iter().enumerate() {
            let operands = step.operands().map(|operand| format!("t{operand}")).collect::<Vec<_>>().join(", ");
            let value = match step {
                Step::Input(input) => {
                    loads += &format!("        const auto x{at} = load<{dtype}, N>(operands, {input}, at);\n");
                    format!("x{at}.at[n]")
                }
                Step::Constant(value) => {
                    constants.push(bits(value, dtype));
                    format!("from_bits<{dtype}>(operands.constants[{}])", constants.len() - 1)
                }
                Step::Unary(op, _) => format!("step::{op:?}({operands})"),
                Step::Binary(op, ..) => format!("step::{op:?}({operands})"),
                Step::Compare(op, ..) => format!("step::{op:?}({operands})"),
                Step::Select(..) => format!("step::Select({operands})"),
                Step::Cast(..) => format!("cast<{dtype}>({operands})"),
                unknown => format!("no_such_step(\"{unknown:?}\")"),
            };
            steps += &format!("            const {dtype} t{at} = {value};\n");
        }
        let (inputs, mut stores) = (program.inputs().len(), String::new());
        for (output, &at) in program.outputs().iter().enumerate() {
            loads += &format!("        Pack<{}, N> y{output};\n", program.steps()[at].1);
            steps += &format!("            y{output}.at[n] = t{at};\n");
            if output > 0 {
                stores += &format!("        store(operands, {}, at, y{output});\n", inputs + output);
            }
        }
        constants.push(0);
        let (count, constant_count) = (inputs + program.outputs().len(), constants.len());
        let text = format!(
            "{BEFORE}
struct Program {{
    static constexpr int FIRST_OUTPUT = {inputs}, COUNT = {count};
    using Operands = ::Operands<COUNT, {constant_count}>;

    template <int N, typename At> static __forceinline__ auto run(const Operands& operands, const At& at) {{
{loads}        #pragma unroll
        for (int n = 0; n < N; ++n) {{
{steps}        }}
{stores}        return y0;
    }}
}};
"
        );
        let source = |kernel| Source::generated(format!("{}.cu", program.name()), format!("{text}{kernel}"));
        Self { map: source(MAP), reduce: source(REDUCE), constants }
    }
}

/// The program that gives its input.
pub(super) fn identity(dtype: DType) -> Result<&'static Map> {
    static MAPS: [OnceLock<Map>; DType::ALL.len()] = [const { OnceLock::new() }; DType::ALL.len()];
    let slot = &MAPS[DType::ALL.iter().take_while(|&&other| other != dtype).count()];
    if let Some(map) = slot.get() {
        return Ok(map);
    }
    let builder = Builder::new("copy");
    let program = builder.finish(&[builder.input(dtype)])?;
    Ok(slot.get_or_init(|| Map::new(program)))
}

#[cfg(test)]
mod tests {
    use sinew_ops_core::DType;
    use sinew_ops_core::internal::Builder;

    use super::Code;

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_step_compiles_for_every_dtype() {
        let known = crate::toolkit::architectures().unwrap();
        assert!(known.contains(&80));
        for &dtype in DType::ALL {
            let builder = Builder::new("all");
            let (x, y) = (builder.input(dtype), builder.input(dtype));
            let mut values = vec![x.max(y), x.min(y), x.lt(y).select(x, y), x.eq(y) | x.ne(y) | x.le(y)];
            values.extend(DType::ALL.iter().map(|&other| x.cast(other)));
            if dtype != DType::Bool {
                values.extend([x + y, x - y, x * y * 3.0, -x, x.abs(), x.sign(), x.relu(), x.floor_div(y), x % y]);
            }
            if dtype.is_float() {
                values.extend([x / y, x.pow(y), x.exp(), x.log(), x.log1p(), x.sqrt(), x.sin(), x.cos(), x.tanh()]);
                values.extend([
                    x.sigmoid(),
                    x.sigmoid_slope(),
                    x.softplus(),
                    x.mish(),
                    x.mish_slope(),
                    x.erf(),
                    x.erfc(),
                    x.floor(),
                    x.ceil(),
                    x.round(),
                ]);
            } else {
                values.extend([!x, x & y, x | y, x ^ y]);
            }
            let code = Code::new(&builder.finish(&values).unwrap());
            let wide = ("map<u64, 4, 1>", "reduce<Max, u64, 2, 2>");
            let narrow = ("map<u32, 1, 4>", "reduce<Sum, u32, 1, 1>");
            for (architecture, (map, reduce)) in [(80, wide), (90, narrow), (100, wide), (120, narrow)] {
                // The newer architectures take much longer to compile for, so they get one dtype of each kind.
                let is_wanted = architecture < 100 || matches!(dtype, DType::F32 | DType::BF16 | DType::I64);
                if is_wanted && known.contains(&architecture) {
                    code.map.check(map, architecture).unwrap();
                    code.reduce.check(reduce, architecture).unwrap();
                }
            }
        }
    }
}
