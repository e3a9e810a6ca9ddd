//! Ops that run subgraphs: `If`, `Loop` and `Scan`.

use sinew_layers::cpu;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{ANY, Op, axis_in};
use crate::attributes::{Attributes, missing};
use crate::plan::{Item, Kernel, Node};
use crate::run::Frame;
use crate::{Dim, Port};

pub(super) const OPS: &[Op] = &[
    ("If", 1, |_| Ok(Kernel::Control(Box::new(Control::If)))),
    ("Loop", ANY, |_| Ok(Kernel::Control(Box::new(Control::Loop)))),
    ("Scan", ANY, |attributes| Ok(Kernel::Control(Box::new(Control::Scan(Scan::new(attributes)?))))),
];

/// The attributes that hold an op's subgraphs, in the order of its node's blocks.
pub(crate) fn subgraphs(op: &str) -> &'static [&'static str] {
    match op {
        "If" => &["then_branch", "else_branch"],
        "Loop" | "Scan" => &["body"],
        _ => &[],
    }
}

pub(crate) enum Control {
    If,
    Loop,
    Scan(Scan),
}

impl Control {
    pub(crate) fn run(&self, node: &Node, frame: &mut Frame) -> Result<Vec<Item>> {
        match self {
            Self::If => {
                let branch = usize::from(frame.inputs(node).int(0)? == 0);
                frame.run(&node.blocks[branch], Vec::new())
            }
            Self::Loop => run_loop(node, frame),
            Self::Scan(scan) => scan.run(node, frame),
        }
    }
}

fn run_loop(node: &Node, frame: &mut Frame) -> Result<Vec<Item>> {
    let body = &node.blocks[0];
    let inputs = frame.inputs(node);
    let trips = inputs.int_or(0, i64::MAX)?;
    let mut goes_on = inputs.int_or(1, 1)? != 0;
    let mut state = (2..inputs.len()).map(|position| inputs.item(position).cloned()).collect::<Result<Vec<_>>>()?;
    let carried = state.len();
    let ports = body.ports.get(1 + carried..).ok_or_else(too_few_outputs)?;
    let mut collected = vec![Vec::new(); ports.len()];
    let mut trip = 0;
    while goes_on && trip < trips {
        let counters = [Tensor::new(trip, cpu())?, Tensor::new(true, cpu())?].map(Item::Tensor);
        state = frame.run(body, counters.into_iter().chain(state).collect())?;
        goes_on = state.remove(0).tensor()?.concrete("Loop")?.cast(DType::Bool)?.item()?;
        collect(&mut collected, state.split_off(carried))?;
        trip += 1;
    }
    for (steps, port) in collected.iter().zip(ports) {
        state.push(Item::Tensor(stack(steps, port)?));
    }
    Ok(state)
}

fn too_few_outputs() -> Error {
    Error::invalid("the body has fewer outputs than the state that it carries")
}

fn collect(lists: &mut [Vec<Tensor>], items: Vec<Item>) -> Result<()> {
    lists.iter_mut().zip(items).try_for_each(|(list, item)| item.tensor().map(|tensor| list.push(tensor.clone())))
}

/// The outputs of all steps. Without a step, only the body's declaration says what they would be like.
fn stack(steps: &[Tensor], port: &Port) -> Result<Tensor> {
    if let Some(last) = steps.last() {
        let placed = steps.iter().map(|step| step.to_device(last.device())).collect::<Result<Vec<_>>>()?;
        return Tensor::stack(&placed, 0);
    }
    let sizes = port.shape.iter().flatten().map(|dim| if let Dim::Fixed(size) = dim { *size } else { 0 });
    Tensor::zeros(std::iter::once(0).chain(sizes).collect::<Vec<_>>(), port.dtype.unwrap_or(DType::F32), cpu())
}

pub(crate) struct Scan {
    count: usize,
    inputs: Sweeps,
    outputs: Sweeps,
}

/// Along which axis, and in which direction, each tensor is scanned. The default is forward along the first.
struct Sweeps {
    axes: Vec<i64>,
    directions: Vec<i64>,
}

impl Sweeps {
    fn new(attributes: &Attributes, side: &str) -> Result<Self> {
        let list = |kind: &str| attributes.ints(&format!("scan_{side}_{kind}")).map(Option::unwrap_or_default);
        Ok(Self { axes: list("axes")?, directions: list("directions")? })
    }

    fn axis(&self, nth: usize, rank: usize) -> Result<usize> {
        axis_in(self.axes.get(nth).copied().unwrap_or(0), rank)
    }

    fn order(&self, nth: usize, mut steps: Vec<Tensor>) -> Vec<Tensor> {
        if self.directions.get(nth).is_some_and(|&direction| direction != 0) {
            steps.reverse();
        }
        steps
    }
}

impl Scan {
    fn new(attributes: &Attributes) -> Result<Self> {
        if attributes.opset < 9 {
            return Err(Error::invalid("its form before opset 9 is not supported"));
        }
        Ok(Self {
            count: attributes.count("num_scan_inputs")?.ok_or_else(|| missing("num_scan_inputs"))?,
            inputs: Sweeps::new(attributes, "input")?,
            outputs: Sweeps::new(attributes, "output")?,
        })
    }

    fn run(&self, node: &Node, frame: &mut Frame) -> Result<Vec<Item>> {
        let body = &node.blocks[0];
        let mut given = frame.inputs(node).all()?;
        let carried = given.len().checked_sub(self.count).ok_or_else(|| Error::invalid("there are too few inputs"))?;
        let cut = |(nth, x): (usize, &Tensor)| Ok(self.inputs.order(nth, x.unstack(self.inputs.axis(nth, x.rank())?)?));
        let scanned = given.split_off(carried).iter().enumerate().map(cut).collect::<Result<Vec<_>>>()?;
        if scanned.iter().any(|steps| steps.len() != scanned[0].len()) {
            return Err(Error::invalid("the scanned inputs differ in length"));
        }
        let ports = body.ports.get(carried..).ok_or_else(too_few_outputs)?;
        let mut collected = vec![Vec::new(); ports.len()];
        let mut state: Vec<Item> = given.into_iter().map(Item::Tensor).collect();
        for step in 0..scanned[0].len() {
            state.extend(scanned.iter().map(|steps| Item::Tensor(steps[step].clone())));
            state = frame.run(body, state)?;
            collect(&mut collected, state.split_off(carried))?;
        }
        for (nth, (steps, port)) in collected.into_iter().zip(ports).enumerate() {
            let stacked = stack(&self.outputs.order(nth, steps), port)?;
            state.push(Item::Tensor(stacked.move_axis(0, self.outputs.axis(nth, stacked.rank())?)?));
        }
        Ok(state)
    }
}
