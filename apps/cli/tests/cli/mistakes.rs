use crate::{PETS_CONFIG, pets};

#[test]
fn mistakes_in_training_are_named_and_leave_the_saved_model_alone() {
    let desk = pets();
    desk.run("train pets.cfg");
    let before = desk.read("models/pets/model.safetensors");
    desk.write("typo.cfg", PETS_CONFIG.replace("[training]", "[trainnig]"));
    desk.write("key.cfg", PETS_CONFIG.replace("epochs", "epoch"));
    desk.write("bad.csv", "grams,kind,age\n1,dog,2\nheavy,dog,3\n");
    let cases = [
        ("absent.cfg", "absent.cfg: "),
        ("typo.cfg", "typo.cfg:6: unknown section [trainnig]; did you mean [training]?"),
        ("key.cfg", "key.cfg:7: [training] has no setting `epoch`; did you mean `epochs`?"),
        (
            "pets.cfg --set data.trian=x",
            "override of `data.trian`: [data] has no setting `trian`; did you mean `train`?",
        ),
        ("pets.cfg --set epochs", "expected section.key=value"),
        ("pets.cfg --set training.epochs=0", "`training.epochs`: expected at least 1, got 0"),
        ("pets.cfg --set training.batch_size=0", "`training.batch_size`: expected at least 1, got 0"),
        ("pets.cfg --set data.train=null", "name the training data"),
        ("pets.cfg --set data.train=bad.csv", "bad.csv:3: column \"grams\": expected a number, got \"heavy\""),
        ("pets.cfg --set data.label=knid", "data.label: there is no column `knid`; did you mean `kind`?"),
        ("pets.cfg --set data.shape=[3]", "the sizes must multiply to 2"),
        ("pets.cfg --set model.@layers=Sofmax.v2", "did you mean `Softmax.v2`?"),
        ("pets.cfg --set model.nO=1", "expected `nO` = 1, found 2 (the data has 2 classes)"),
        ("pets.cfg --set model.nI=5", "expected `nI` = 5, found 2"),
        ("models", "models: expected a config"),
        ("pets.cfg --set optimizer.learn_rate=1e38 --set data.standardize=false", "NaN"),
        ("pets.cfg --device tpu", "expected cpu, cuda or cuda:N"),
    ];
    for (arguments, expected) in cases {
        let message = desk.error(&format!("train {arguments} --output models/pets --overwrite"));
        assert!(message.contains(expected), "{arguments}: {message}");
    }
    assert!(desk.read("models/pets/model.safetensors") == before);
}

#[test]
fn a_users_file_is_never_overwritten() {
    let desk = pets();
    desk.write("metrics.csv", "mine");
    assert!(desk.error("train pets.cfg --output .").contains("metrics.csv: this is not part of a saved model"));
    assert_eq!(desk.read("metrics.csv"), b"mine");
}

#[test]
fn one_bad_input_does_not_lose_the_others() {
    let desk = pets();
    desk.write("one.csv", "3000,1");
    let output = desk.command("predict tests/fixtures/pets-v1 one.csv absent.csv one.csv").output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stdout).unwrap().lines().count()), (Some(1), 2));
}

#[test]
fn mistakes_in_using_a_model_are_named() {
    let desk = pets();
    desk.write("wide.csv", "1,2,3,4");
    desk.write("numbered.csv", "3000,0,1");
    desk.write("empty.csv", "");
    let cases = [
        ("inspect tests/../../../models/spacy/tests/spacy/tiny", "this is a spaCy pipeline, which can only predict"),
        ("train pets.cfg --output pets.csv", "pets.csv: this is a file, but a model is saved as a folder"),
        ("eval . pets.csv", ".: expected a saved model"),
        (
            "predict tests/fixtures/pets-v1 wide.csv",
            "wide.csv: expected 3 columns with the label, or 2 without it, got 4",
        ),
        ("eval tests/fixtures/pets-v1 numbered.csv", "the labels are like \"0\", but the model's are like \"=cat\""),
        ("eval tests/fixtures/pets-v1 empty.csv", "empty.csv: there are no examples"),
    ];
    for (line, expected) in cases {
        let message = desk.error(line);
        assert!(message.contains(expected), "{line}: {message}");
    }
}
