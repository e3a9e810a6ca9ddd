//! Which layers take their width from the sample output.

use sinew_layers::*;
use sinew_testkit::assert_error;

use crate::noise;

fn initialize(mut model: Model) -> Result<Model> {
    model.initialize(Init::new().input(noise(&[2, 4])).output(noise(&[2, 3]))).map(|()| model)
}

#[test]
fn a_hidden_layer_needs_its_width() {
    let cases = [
        (chain((relu(None), softmax(None))), "layer 0 "),
        (chain((relu(None), softmax(3))), "layer 0 "),
        (chain((maxout(None, 2).normalize(true).dropout(0.1), linear(None))), "layer 0.0.0 "),
        (chain((with_array(relu(None)), dropout(0.1), with_cpu(linear(None)))), "layer 0.0 "),
        (chain((relu(None), residual(relu(None)), softmax(None))), "layer 0 "),
        (chain((add((relu(None), gelu(None))), softmax(None))), "layer 0.0 "),
        (chain((linear(None), expand_window(1))), "layer 0 "),
        (clone(relu(None), 2), "layer 0 "),
        (residual(chain((relu(None), linear(None)))), "layer 0.0 "),
        (concatenate((relu(None), gelu(None))), "layer 0 "),
    ];
    for (model, path) in cases {
        assert_error(initialize(model.clone()), path);
        assert_error(initialize(model), "`nO` is not known: set it. A hidden layer needs its width");
    }
}

#[test]
fn the_last_width_is_inferred_through_layers_that_keep_it() {
    let own = Model::from_fn("own", |x, _| Ok(x.clone()));
    let endings = [
        softmax_activation(),
        chain((layer_norm(None), dropout(0.1))),
        with_array(batch_norm(None)),
        residual(chain((relu(9), linear(None)))),
        add((noop(), linear(None))),
        own,
    ];
    for ending in endings {
        let model = initialize(chain((relu(8), linear(None), ending))).unwrap();
        assert_eq!(model.at("1").unwrap().dim("nO").unwrap(), 3, "{model}");
    }
}
