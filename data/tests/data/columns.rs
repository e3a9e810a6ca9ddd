//! Categories, booleans, dates, identifiers and missing cells.

use sinew_data::table::{self, Columns, Target};
use sinew_data::{Cell, Classes, Example, Input, Result};

use crate::{assert_has, source};

struct Table {
    columns: Columns,
    examples: Vec<Example>,
}

fn trained(text: &str, settings: &str) -> Result<Table> {
    let (mut columns, examples) =
        table::read_training(source("t", text, settings)?, Target::Class(&Classes::default()))?;
    columns.fit(&examples);
    // All that follows must hold for a saved model too.
    let described = columns.describe();
    let saved: Columns = serde_json::from_value(serde_json::to_value(&columns).unwrap()).unwrap();
    assert!(saved.fits(columns.encoder().width()), "{described:?}");
    Ok(Table { columns, examples })
}

impl Table {
    fn encode(&self, input: impl Into<Input>) -> Result<Vec<f64>> {
        Ok(self.columns.encoder().encode(&input.into())?.into())
    }

    fn later(&self, text: &str) -> Result<Vec<Vec<f64>>> {
        let classes = Classes::of(&self.examples);
        let rows = table::read(source("u", text, "")?, &self.columns, Target::Class(&classes), false)?;
        rows.map(|row| self.encode(row?.input)).collect()
    }
}

/// What becomes of the first column of 40 rows, or the error.
fn treatment(name: &str, cell: fn(usize) -> String, settings: &str) -> String {
    let header = if name.is_empty() { String::new() } else { format!("{name},size,label\n") };
    let rows = (0..40).map(|i| format!("\"{}\",{}.5,{}\n", cell(i), i % 7, ["a", "b"][i % 2]));
    match trained(&(header + &String::from_iter(rows)), settings) {
        Ok(table) => table.columns.describe().remove(0),
        Err(error) => error.to_string(),
    }
}

const BIRDS: &str = "island,mass,ringed,label
Dream,30,yes,a
Biscoe,NA,no,b
dream,50,YES,a
Biscoe,40,false,b
,40,no,a
?,40,no,b
";

#[test]
fn each_kind_of_cell_becomes_its_inputs() -> Result<()> {
    let birds = trained(BIRDS, "")?;
    let described = [
        "column \"island\": 2 categories, and one for missing cells",
        "column \"mass\": numbers; 1 missing, which count as the mean and are marked",
        "column \"ringed\": booleans",
    ];
    assert_eq!(birds.columns.describe(), described);
    let expected =
        [[0.0, 0.0, 1.0, 35.5, 0.0, 1.0], [1.0, 0.0, 0.0, 40.0, 1.0, 0.0], [0.0, 0.0, 0.0, 40.0, 1.0, 1.0 / 3.0]];
    let files = [
        "DREAM,35.5,true\nN/A,,0\nAtlantis,-,",
        "ringed;mass;island\r\nyes;35,5;Dream\r\nno;?;\r\n;NaN;Atlantis",
        r#"{"island": "Dream", "mass": 35.5, "ringed": true}
           {"island": null, "ringed": false}
           {"note": "\"NaN\\", "island": "Atlantis", "mass": NaN}"#,
    ];
    for file in files {
        assert_eq!(birds.later(file)?, expected, "{file}");
    }
    assert_eq!(birds.encode([("mass", "35.5"), ("island", " Dream"), ("ringed", "yes")])?, expected[0]);
    assert_eq!(birds.encode([Cell::Missing, None::<f64>.into(), false.into()])?, expected[1]);
    let refusal = birds.encode([("mass", "heavy"), ("island", "Dream"), ("ringed", "yes")]).unwrap_err();
    assert_eq!(refusal.to_string(), "column \"mass\": expected a number, got \"heavy\"");
    assert_has(&birds.later("Dream,35,maybe").unwrap_err().to_string(), &["u:1: column 3: expected true, false"]);
    Ok(())
}

#[test]
fn rare_and_unseen_categories_share_an_input() -> Result<()> {
    let table = trained("grade,label\nA,x\nA,y\na,x\na,y\n3,x\n3.0,y\nQ,x\nR,y", "")?;
    assert_eq!(table.columns.describe(), ["column \"grade\": 3 categories, and one for 2 rare and any unseen"]);
    let hot = |grade: Cell| table.encode([grade]).unwrap().iter().position(|&value| value == 1.0);
    assert_eq!([3.0.into(), "A".into(), "a".into(), "Q".into(), "new".into()].map(hot), [0, 1, 2, 3, 3].map(Some));
    Ok(())
}

#[test]
fn a_word_among_numbers_is_an_error_that_names_its_row() {
    type Make = fn(usize) -> String;
    let cases: [(Make, &str); 8] = [
        (
            |i| if i == 9 { "heavy".into() } else { format!("{i}.5") },
            "t:11: column \"c\": expected a number, got \"heavy\"",
        ),
        (
            |i| if i == 0 { "two".into() } else { format!("{}", i % 3) },
            "t:2: column \"c\": expected a number, got \"two\"",
        ),
        (|i| if i % 2 == 1 { "unknown".into() } else { format!("{i}") }, "add \"unknown\" to data.missing"),
        (|i| if i % 5 == 1 { format!("error {i}") } else { format!("{i}.5") }, "t:3: column \"c\": expected a number"),
        (|i| format!("${i}.50"), "if these are quantities, remove their unit"),
        (|i| format!("{i} kg"), "if these are quantities, remove their unit"),
        (|i| if i % 3 == 0 { format!("{i}.5") } else { format!("({i}.5)") }, "expected a number, got \"(1.5)\""),
        (
            |i| if i == 5 { "soon".into() } else { format!("2024-01-{}", 1 + i % 30) },
            "t:7: column \"c\": expected a date",
        ),
    ];
    for (cell, expected) in cases {
        assert_has(&treatment("c", cell, ""), &[expected]);
    }
    assert_has(&treatment("c", cases[2].0, "missing=unknown"), &["numbers; 20 missing"]);
    assert_has(&treatment("c", cases[1].0, "categories=c"), &["3 categories"]);
    assert_has(&treatment("c", |i| ["1", "2", "3", "4+"][i % 4].into(), ""), &["4 categories"]);
    assert_has(&treatment("c", |i| ["36 months", "60 months"][i % 2].into(), ""), &["2 categories"]);

    let late = format!("{}many,a", "1.5,a\n".repeat(1200));
    assert_has(&trained(&late, "").err().unwrap().to_string(), &["t:1201: column 1: expected a number"]);
}

#[test]
fn a_column_may_start_with_a_thousand_gaps() -> Result<()> {
    let table = trained(&format!("p,q,r,label\n{}2,4.5,red,b\n2,5.5,red,b", "1,,,a\n".repeat(1200)), "")?;
    assert_has(&table.columns.describe().join("\n"), &["\"q\": numbers; 1200 missing", "\"r\": 0 categories"]);
    assert_eq!(table.later("1,,")?[0][1], 5.0);
    let records = format!("{}{{\"p\": 1, \"q\": 2, \"y\": 1}}", "{\"p\": 1, \"y\": 0}\n".repeat(1200));
    assert_has(&trained(&records, "").err().unwrap().to_string(), &["t:1201: the first records lack the key \"q\""]);
    Ok(())
}

#[test]
fn identifiers_are_left_out_and_quantities_are_not() {
    let shuffled = |i: usize| (1 + i * 7 % 47).to_string();
    for name in ["", "PassengerId", "row_id", "Unnamed: 0", "customerid", "Record No."] {
        assert_has(&treatment(name, shuffled, ""), &["left out: an identifier"]);
    }
    for name in ["day", "Years", "x"] {
        assert!(treatment(name, shuffled, "").ends_with(": numbers"), "{name}");
    }
    assert_has(&treatment("loan", shuffled, ""), &["could number the rows, or be a quantity", "data.numbers"]);
    assert!(treatment("loan", shuffled, "numbers=loan").ends_with(": numbers"));
    assert!(treatment("", |i| (1980 + i).to_string(), "").ends_with(": numbers"));
    assert!(treatment("paid", |i| (i * 100).to_string(), "").ends_with(": numbers"));
    assert!(treatment("store_id", |i| (i % 4).to_string(), "").ends_with(": numbers"));

    assert_has(&treatment("name", |i| format!("Smith, Mr. {i}x{i}"), ""), &["left out: an identifier or free text"]);
    let ticket = |i: usize| if i.is_multiple_of(4) { format!("PC {i}") } else { format!("{}", 3400 + i) };
    assert_has(&treatment("ticket", ticket, ""), &["left out: an identifier or free text"]);
    assert_has(&treatment("note", |_| String::new(), ""), &["left out: every cell is missing"]);
}

#[test]
fn later_files_may_have_or_lack_what_was_left_out() -> Result<()> {
    let table = trained(",name,mass,label\n0,Ann,5.5,a\n1,Bob,6.5,b\n2,Cy,7.5,a\n3,Di,8.5,b", "")?;
    for file in ["mass\n6", "name,mass\nEd,6", "9,Ed,6", "9,Ed,6,a", "6"] {
        assert_eq!(table.later(file)?, [[6.0]], "{file}");
    }
    Ok(())
}

#[test]
fn a_last_cell_that_is_empty_in_every_row_is_no_padding() -> Result<()> {
    let table = trained("1.5,10,0\n2.5,20,1", "")?;
    for file in ["2,", "2,,", "2,,1"] {
        assert_eq!(table.later(file)?, [[2.0, 15.0]], "{file}");
    }
    let label_first = trained("0,1.5,10\n1,2.5,20", "label=0")?;
    assert_has(&label_first.later("1,2,").unwrap_err().to_string(), &["end in a missing one, or 2 and a spare"]);
    Ok(())
}

/// The seconds are what `date -u -d DATE +%s` prints.
#[test]
fn dates_are_read_in_the_order_that_the_file_shows() -> Result<()> {
    let seconds = |dates: &str, settings: &str| -> Result<Vec<Input>> {
        let rows = String::from_iter(dates.split('|').map(|date| format!("{date},a\n")));
        Ok(trained(&format!("when,label\n{rows}"), settings)?.examples.into_iter().map(|it| it.input).collect())
    };
    let expected = [Input::from([1_709_251_200.0]), Input::from([1_709_164_800.0])];
    for dates in [
        "2024-03-01|2024/2/29",
        "01.03.2024|29.02.2024",
        "1-Mar-24|\"February 29, 2024 00:00\"",
        "3/1/24|2/29/2024 12:00 AM",
        "2024-03-01T01:00:00+01:00|2024-02-29 00:00Z",
    ] {
        assert_eq!(seconds(dates, "")?, expected, "{dates}");
    }
    assert_eq!(seconds("1969-12-31 23:59:58.5", "")?, [Input::from([-1.5])]);
    assert_eq!(seconds("1/3/2024", "day-first")?[0], expected[0]);
    let refusal = |dates| seconds(dates, "").unwrap_err().to_string();
    assert_has(&refusal("1/3/2024|2/3/2024"), &["t:2:", "the day or the month first", "data.day_first"]);
    assert_has(&refusal("13/3/2024|3/13/2024"), &["t:3:", "expected a date such as 31/12/2024"]);
    assert_has(&refusal("2023-02-27|2023-02-28|2023-02-29"), &["t:4:", "expected a date"]);

    let table = trained("2024-03-01,a\n2024-03-15,b", "")?;
    let [first, week_later] = &table.later("2024-03-01\n2024-03-08")?[..] else { panic!("two rows") };
    assert_eq!([first[0], week_later[0]], [-1.0, 0.0]);
    assert!(first[1..3] != week_later[1..3] && first[3..] == week_later[3..]);
    Ok(())
}

#[test]
fn a_first_row_of_words_is_told_from_a_header() {
    let rows = "red,round,apple\ngreen,long,pear\nred,long,apple\n".repeat(3);
    let count = |first: &str, rows: &str| {
        trained(&format!("{first}{rows}"), "label=-1").map(|table| table.examples.len()).map_err(|it| it.to_string())
    };
    assert_eq!(count("colour,shape,fruit\n", &rows), Ok(9));
    assert_eq!(count("Fruit\ncolour,shape,fruit\n", &rows), Ok(9));
    for first in ["green,round,pear\n", "blue,round,pear\n", "red,,apple\n"] {
        assert_eq!(count(first, &rows), Ok(10), "{first}");
    }
    assert_has(&count("blue,flat,pear\n", &rows).unwrap_err(), &["could be a header or data"]);

    let mixed = "Oslo,3,red,a\nRome,4,red,b\n".repeat(3);
    assert_eq!(count("Bonn,5,blue,a\n", &mixed), Ok(7));
    assert_eq!(count("Oslo,,,a\n", &mixed), Ok(7));
    assert_has(&count("Oslo,x,red,a\n", &mixed).unwrap_err(), &["could be a header or data"]);
    assert_eq!(count("", &"room 1,hall 2,a\nroom 3,hall 2,b\n".repeat(3)), Ok(6));
}

#[test]
fn swapped_categories_are_noticed_without_a_header() -> Result<()> {
    let table = trained(&"red,round,apple\ngreen,long,pear\n".repeat(3), "")?;
    assert_eq!(table.later("green,round")?, [[1.0, 0.0, 0.0, 1.0]]);
    assert_has(&table.later("round,green").unwrap_err().to_string(), &["have the values of other inputs"]);
    assert_has(&table.later("round,pear").unwrap_err().to_string(), &["lack one of them and have the label"]);
    Ok(())
}
