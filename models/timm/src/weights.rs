//! Handing timm's named tensors to the layers of a ResNet.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sinew_files::from_safetensors;
use sinew_files::guard::load_at_most;
use sinew_hub::Repository;
use sinew_registry::prelude::*;

const WEIGHTS: &str = "model.safetensors";
const MAX_WEIGHTS_BYTES: u64 = 2 << 30;

/// The tensors of a folder that no layer has taken yet.
pub(crate) struct Weights {
    /// The file that errors name, or the folder of several shards.
    path: PathBuf,
    tensors: BTreeMap<String, Tensor>,
}

impl Weights {
    pub(crate) fn read(repository: &Repository) -> Result<Self> {
        let shards = repository.safetensors(WEIGHTS)?;
        let mut tensors = BTreeMap::new();
        for shard in &shards {
            for (name, tensor) in load_at_most(shard, MAX_WEIGHTS_BYTES, |bytes| from_safetensors(bytes, cpu()))? {
                if tensors.insert(name.clone(), tensor).is_some() {
                    return Err(Error::invalid(format!("`{name}` is in another shard too")).within(shard.display()));
                }
            }
        }
        let path = if shards.len() == 1 { shards[0].clone() } else { shards[0].with_file_name("") };
        Ok(Self { path, tensors })
    }

    /// Fills the layers that [`ResNet::features`](layers::ResNet::features) makes.
    pub(crate) fn fill_features(&mut self, features: &mut Model) -> Result<()> {
        let (stem, stages) = features.children_mut().split_at_mut(1);
        self.fill_chain(&mut stem[0], |nth| [format!("conv{nth}"), format!("bn{nth}")])?;
        for (stage, number) in stages.iter_mut().zip(1..=4) {
            for (index, block) in stage.children_mut().iter_mut().enumerate() {
                let prefix = format!("layer{number}.{index}");
                let (branch, projection) = block.children_mut()[0].children_mut().split_at_mut(1);
                self.fill_chain(&mut branch[0], |nth| [format!("{prefix}.conv{nth}"), format!("{prefix}.bn{nth}")])?;
                for projection in projection {
                    self.fill_chain(projection, |_| [0, 1].map(|step| format!("{prefix}.downsample.{step}")))?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn fill_head(&mut self, head: &mut Model) -> Result<()> {
        self.fill(head, "fc", &[("W", "weight"), ("b", "bias")])
    }

    /// `names` gives those of the `nth` convolution, from 1, and of its batch norm.
    fn fill_chain(&mut self, chain: &mut Model, names: impl Fn(usize) -> [String; 2]) -> Result<()> {
        const NORM: [(&str, &str); 4] =
            [("G", "weight"), ("b", "bias"), ("mean", "running_mean"), ("variance", "running_var")];
        let mut nth = 0;
        for layer in chain.children_mut() {
            if layer.name() == "conv2d" {
                nth += 1;
                self.fill(layer, &names(nth)[0], &[("W", "weight")])?;
            } else if layer.name() == "batch_norm" {
                self.fill(layer, &names(nth)[1], &NORM)?;
            }
        }
        Ok(())
    }

    fn fill(&mut self, layer: &mut Model, prefix: &str, names: &[(&str, &str)]) -> Result<()> {
        names.iter().try_for_each(|(ours, theirs)| {
            let name = format!("{prefix}.{theirs}");
            let tensor = self.tensors.remove(&name).ok_or_else(|| Error::invalid("the tensor is missing"));
            let set = tensor.and_then(|tensor| {
                tensor.meta().expect_float(layer.name(), ours)?;
                layer.set_param(ours, tensor.cast(DType::F32)?)
            });
            set.map_err(|error| error.within(format_args!("`{name}`")).within(self.path.display()))
        })
    }

    /// A tensor that is left over, other than the head's, belongs to a variant that would compute something else.
    pub(crate) fn expect_no_others(self, architecture: &str) -> Result<()> {
        let is_spare = |name: &&String| {
            !name.ends_with(".num_batches_tracked") && !["fc.weight", "fc.bias"].contains(&name.as_str())
        };
        self.tensors.keys().find(is_spare).map_or(Ok(()), |name| {
            Err(Error::invalid(format!("`{name}` is not part of {architecture}")).within(self.path.display()))
        })
    }
}
