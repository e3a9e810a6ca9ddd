use sinew_registry::{Config, Json, json};

fn error(text: &str) -> String {
    text.parse::<Config>().unwrap_err().to_string()
}

fn assert_round_trip(name: &str, config: &Config) {
    let again: Config = config.to_string().parse().unwrap_or_else(|error| panic!("{name}: {error}\n{config}"));
    assert_eq!(&again, config, "{name}");
}

#[test]
fn values_parse_and_survive_printing() {
    let variables = "[v]\ns = \"x\"\ndigits = \"42\"\nquote = \"a\\\"b\"\nprice = \"$$5\"\nn = 7\n[a]\n";
    let cases = [
        // name, text, value of `p`
        ("dollar", r#"p = "cost $$5""#, json!("cost $5")),
        ("escaped variable", r#"p = "$${v.s}""#, json!("${v.s}")),
        ("dollar through a variable", r#"p = "at ${v.price}""#, json!("at $5")),
        ("digits stay a string", "p = ${v.digits}", json!("42")),
        ("digits inside a string", r#"p = "id-${v.digits}""#, json!("id-42")),
        ("quoted number", r#"p = "${v.n}""#, json!("7")),
        ("quote inside a string", r#"p = "<${v.quote}>""#, json!("<a\"b>")),
        ("strings inside a list", r#"p = [${v.s}, "${v.s}", ${v.digits}]"#, json!(["x", "x", "42"])),
        ("section inside a list", "p = [${a.b}]\n[a.b]\nk = 1", json!([{"k": 1}])),
        ("negated", "p = -${v.n}", json!(-7)),
        ("boolean", "p = false", json!(false)),
        ("python boolean", "p = False", json!(false)),
        ("quoted boolean", r#"p = "false""#, json!("false")),
        ("awkward keys", r##"p = {"a.b": {"=": 1}, "#": 2, "": 3}"##, json!({"a.b": {"=": 1}, "#": 2, "": 3})),
        ("blank line inside a value", "p = [1,\n\n  # why\n  2]", json!([1, 2])),
        ("section before its parent", "[a.p.q]\n[a.p] # a comment", json!({"q": {}})),
    ];
    for (name, text, expected) in cases {
        let config: Config = format!("{variables}{text}").parse().unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(config.get("a.p"), Some(&expected), "{name}");
        assert_round_trip(name, &config);
    }
}

#[test]
fn a_windows_file_reads_like_a_clean_one() {
    let clean = "[a]\nx = [1,\n  2]\n\n[a.b]\ny = \"z\"\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for text in [windows, clean.replace('\n', "\r")] {
        assert_eq!(text.parse::<Config>().unwrap(), clean.parse().unwrap());
    }
}

#[test]
fn printing_keeps_positional_order() {
    let config = Config::from_json(json!({"a": {"*": {"z": {}, "m": 1, "b": {}}}})).unwrap();
    let again: Config = config.to_string().parse().unwrap();
    assert_eq!(again.get("a.*").unwrap().as_object().unwrap().keys().collect::<Vec<_>>(), ["z", "m", "b"]);
}

#[test]
fn overrides_come_before_variables() {
    let text = "[a]\nv = \"x\"\n[b]\np = \"run-${a.v}/out\"";
    for (assignment, expected) in [("a.v=1.2.3", "run-1.2.3/out"), ("a.v=C$/x", "run-C$/x/out"), ("b.p=${a.v}", "x")] {
        let config = Config::parse_with(text, &[Config::parse_override(assignment).unwrap()]).unwrap();
        assert_eq!(config.get("b.p"), Some(&json!(expected)), "{assignment}");
    }
    let error = Config::parse_with("[data]", &[("date.train", Json::Null)]).unwrap_err();
    assert_eq!(error.to_string(), "override of `date.train`: there is no section `date`; did you mean `data`?");
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let cases = [
        ("x = 1", "line 1: `x` comes before any [section]"),
        ("[a]\nx = 1\nx = 2", "line 3: `a.x` is already set on line 2"),
        ("[a] x = 1", "line 1: only a comment may follow [a]"),
        ("[a]\n[a..b]", "line 2: [a..b] has an empty name"),
        ("[a]\n* = [1]\n[a.*.b]", "line 3: [a.*.b]: `*` is both a key and a section"),
        ("[model]\n[modle.*.a]", "line 2: [modle.*.a] is inside [modle], which is not defined; did you mean `model`?"),
        ("[a]\np = \"cost $5\"", "line 2: `$` must start `${section.key}`; write `$$` for a dollar sign"),
        (
            "[v]\nwidth = 1\nx = ${v.with}",
            "line 3: unknown variable `${v.with}`: there is no `with`; did you mean `width`?",
        ),
        ("[a]\nx = ${a.y}\ny = ${a.x}", "line 3: variables refer to each other: a.x -> a.y -> a.x"),
        ("[a]\nx = ${a}", "line 2: variables refer to each other: a -> a.x -> a"),
    ];
    for (text, expected) in cases {
        assert_eq!(error(text), expected);
    }
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.cfg");
    std::fs::write(&path, "[training]\nepoch = 3").unwrap();
    let error = Config::read(&path).unwrap().fill_section("training", json!({"seed": 0, "epochs": 1})).unwrap_err();
    let expected = format!("{}:2: [training] has no setting `epoch`; did you mean `epochs`?", path.display());
    assert_eq!(error.to_string(), expected);
}

#[test]
fn limits_refuse_runaway_configs() {
    let chain = |count: usize, first: &str, next: &str| {
        let lines: String =
            (1..count).map(|i| format!("k{i} = {}\n", next.replace('_', &format!("${{k{}}}", i - 1)))).collect();
        format!("[a]\nk0 = {first}\n{lines}")
    };
    let cases = [
        ("deep header", format!("[a{}]", ".*".repeat(100_000)), "64 levels"),
        ("deep list", format!("[a]\nx = {}", "[".repeat(100_000)), "64 levels"),
        ("long chain", chain(1000, "1", "_"), "64 levels"),
        ("doubling string", chain(40, &"x".repeat(100_000), "__"), "32 MiB"),
        ("doubling list", chain(40, &format!("{:?}", [0; 10_000]), "[_, _]"), "1000000 values"),
    ];
    for (name, text, limit) in cases {
        assert!(error(&text).contains(limit), "{name}");
    }
}

#[test]
fn scrambled_text_is_an_error_or_survives_printing() {
    let words = [
        "[a]\n",
        "[a.b]\n",
        "[a.*.c]\n",
        "[a.*]\n",
        "[",
        "]",
        "\n",
        "\n ",
        "x = ",
        "y: ",
        "b",
        "=",
        ".",
        "*",
        "${",
        "}",
        "${x}",
        "${a.b}",
        "$$",
        "\"",
        "\\",
        "{\"k\": ",
        ",",
        "1",
        "#",
        "é",
        "\r",
    ];
    let mut state = 1u64;
    let mut parsed = 0;
    for _ in 0..20_000 {
        let mut text = String::from("[a]\nx = ");
        for _ in 0..8 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            text += words[(state >> 33) as usize % words.len()];
        }
        if let Ok(config) = text.parse::<Config>() {
            assert_round_trip(&text, &config);
            parsed += 1;
        }
    }
    assert!(parsed > 1000, "only {parsed} texts parsed");
}
