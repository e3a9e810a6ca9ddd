//! A program compiled to calls of kernels on slots.
//!
//! A slot is where a tile of one value lies. The program's inputs come first, then its outputs, then registers.

use sinew_ops_core::internal::{Program, Step};
use sinew_ops_core::{DType, Scalar};

use super::loops::Kernel;
use super::steps;

pub(super) struct Instruction {
    pub(super) kernel: Kernel,
    pub(super) operands: [usize; 3],
    pub(super) result: usize,
}

pub(super) struct Plan {
    pub(super) instructions: Vec<Instruction>,
    /// Registers that hold one number throughout.
    pub(super) constants: Vec<(usize, Scalar, DType)>,
    pub(super) registers: usize,
    /// The size of the widest element, which every register has room for.
    pub(super) element_size: usize,
    /// Whether output `i` may be written straight over input `i`, as nothing reads that input afterwards.
    pub(super) may_overwrite: Vec<bool>,
    /// About how many additions one element costs.
    pub(super) cost: usize,
}

impl Plan {
    /// The plan of a program, or `None` if some step has no kernel.
    #[inline]
    pub(super) fn of(program: &Program) -> Option<&Self> {
        program.attachments().get_or_insert_with(|| Self::compile(program)).as_ref()
    }

    fn compile(program: &Program) -> Option<Self> {
        let (all, inputs, outputs) = (program.steps(), program.inputs().len(), program.outputs());
        let mut last_use = vec![0; all.len()];
        for (position, (step, _)) in all.iter().enumerate() {
            step.operands().for_each(|operand| last_use[operand] = position);
        }
        let mut output_of = vec![None; all.len()];
        outputs.iter().enumerate().rev().for_each(|(output, &step)| output_of[step] = Some(inputs + output));

        let mut registers = Registers { first: inputs + outputs.len(), ..Registers::default() };
        let (mut slots, mut instructions, mut constants) = (Vec::with_capacity(all.len()), Vec::new(), Vec::new());
        for (position, &(step, dtype)) in all.iter().enumerate() {
            let slot = match step {
                Step::Input(input) => input,
                Step::Constant(value) => {
                    constants.push((registers.fresh(), value, dtype));
                    constants[constants.len() - 1].0
                }
                _ => {
                    // Operands are released afterwards, since a result of another size must not lie over one.
                    let result = output_of[position].unwrap_or_else(|| registers.take());
                    let mut operands = [result; 3];
                    for (slot, operand) in operands.iter_mut().zip(step.operands()) {
                        *slot = slots[operand];
                        if last_use[operand] == position && !matches!(all[operand].0, Step::Constant(_)) {
                            registers.release(*slot);
                            last_use[operand] = 0;
                        }
                    }
                    let kernel = steps::choose(step, all[step.operands().last()?].1)?;
                    instructions.push(Instruction { kernel, operands, result });
                    result
                }
            };
            slots.push(slot);
        }
        for (slot, &step) in (inputs..).zip(outputs).filter(|&(slot, &step)| slots[step] != slot) {
            instructions.push(Instruction {
                kernel: steps::copy(all[step].1)?,
                operands: [slots[step]; 3],
                result: slot,
            });
        }

        Some(Self {
            may_overwrite: may_overwrite(program, &instructions),
            cost: all.iter().map(|&(step, _)| cost(step)).sum(),
            element_size: all.iter().map(|(_, dtype)| dtype).chain(program.inputs()).map(|dtype| dtype.size()).max()?,
            registers: registers.count,
            instructions,
            constants,
        })
    }
}

fn may_overwrite(program: &Program, instructions: &[Instruction]) -> Vec<bool> {
    let (inputs, outputs) = (program.inputs().len(), program.outputs().len());
    let (mut written, mut allowed) = (vec![false; outputs], vec![true; outputs]);
    for instruction in instructions {
        for &input in instruction.operands.iter().filter(|&&slot| slot < inputs.min(outputs)) {
            allowed[input] &= !written[input];
        }
        if let Some(written) = instruction.result.checked_sub(inputs).and_then(|output| written.get_mut(output)) {
            *written = true;
        }
    }
    allowed
}

fn cost(step: Step) -> usize {
    use sinew_ops_core::internal::{Binary, Unary::*};
    match step {
        Step::Input(_) | Step::Constant(_) => 0,
        Step::Unary(Exp | Log | Log1p | Sin | Cos | Erf | Erfc, _) => 4,
        Step::Unary(Tanh | Sigmoid | SigmoidSlope | Softplus | Mish | MishSlope, _) => 4,
        Step::Binary(Binary::Pow | Binary::FloorDiv | Binary::Rem, ..) => 16,
        _ => 1,
    }
}

#[derive(Default)]
struct Registers {
    first: usize,
    count: usize,
    free: Vec<usize>,
}

impl Registers {
    fn fresh(&mut self) -> usize {
        self.count += 1;
        self.first + self.count - 1
    }

    fn take(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| self.fresh())
    }

    fn release(&mut self, slot: usize) {
        if slot >= self.first {
            self.free.push(slot);
        }
    }
}
