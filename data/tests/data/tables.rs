//! Training data.

use sinew_data::Classes;
use sinew_data::table::{Target, read_training};

use crate::{assert_has, source, spell_all, utf16};

fn classes(bytes: impl Into<Vec<u8>>, settings: &str) -> String {
    let none = Classes::default();
    spell_all(source("t", bytes, settings).and_then(|source| Ok(read_training(source, Target::Class(&none))?.1)))
}

fn numbers(text: &str, settings: &str) -> String {
    spell_all(source("t", text, settings).and_then(|source| Ok(read_training(source, Target::Number)?.1)))
}

const PETS: &str = "[1.5, 2.0] cat | [-3.0, 40.0] dog";

#[test]
fn tables_as_people_save_them_read_like_the_clean_one() {
    let cases = [
        ("clean", "a,b,label\n1.5,2,cat\n-3,4e1,dog\n"),
        ("no header or last newline", "1.5,2,cat\n-3,4e1,dog"),
        ("windows", "\u{feff}a,b,label\r\n1.5,2,cat\r\n-3,4e1,dog\r\n"),
        ("semicolons", "a;b;label\n1.5;2;cat\n-3;4e1;dog\n"),
        ("decimal commas", "1,5;2;cat\n-3;40,0;dog\n"),
        ("decimal commas in quotes", "\"1,5\",2,cat\n-3,40,dog\n"),
        ("true minus sign", "1,5;2;cat\n−30E−1;40,0;dog\n"),
        ("old macintosh", "a,b,label\r1.5,2,cat\r-3,40,dog\r"),
        ("tabs", "a\tb\tlabel\n1.5\t2\tcat\n-3\t4e1\tdog\n"),
        ("runs of spaces", "   a    b  label\n 1.5    2  cat\n  -3 \t 40  dog  \n"),
        ("R's spaces", "\"a one\" \"b\" \"label\"\n1.5 2 \"cat\"\n-3 40 \"dog\"\n"),
        ("spaces and decimal commas", "a b label\n1,5 2 cat\n-3,0 40 dog\n"),
        ("NumPy's header", "# a b label\n1.5 2 cat\n-3 40 dog\n"),
        ("comments", "# From \"the vet, 2024\n# Rows: 2\n1.5,2,cat\n-3,40,dog\n"),
        ("blank rows", "\n,,\na,b,label\n\n1.5,2,cat\n , ,\n-3,4e1,dog\n\n"),
        ("quotes", "\"a,\nfirst\",\"b\",\"label\"\n\"1.5\",\"2\",\"cat\"\n-3,40,\"dog\"\n"),
        ("padding", " a , b , label\n 1.5 , 2, \"cat\" \n-3 ,\t40, dog\n"),
        ("titles", "Pets\nexported today,,\nRows,2\n\na,b,label\n1.5,2,cat\n-3,40,dog\n"),
        ("title with a comma", "Pets, all kinds\na,b,label\n1.5,2,cat\n-3,40,dog\n"),
        ("title and no header", "Pets\n1.5,2,cat\n-3,40,dog\n"),
        ("empty columns at the end", "a,b,label,,\n1.5,2,cat,,\n-3,40,dog,,\n"),
        ("the same with no header", "1.5,2,cat,\n-3,40,dog,\n"),
        ("excel's delimiter line", "sep=;\na;b;label\n1.5;2;cat\n-3;40;dog\n"),
        ("label first", "Label,a,b\ncat,1.5,2\ndog,-3,40\n"),
        ("a data frame's names", "0,1,target\n1.5,2,cat\n-3,40,dog\n"),
        ("records", "{\"a\": 1.5, \"class\": \"cat\", \"b\": 2}\n\n{\"b\": \"40\", \"a\": -3, \"class\": \"dog\"}"),
    ];
    for (name, text) in cases {
        assert_eq!(classes(text, ""), PETS, "{name}");
    }
}

#[test]
fn labels_with_spaces_and_numbers_stay_whole() {
    for delimiter in [",", "\t", ";"] {
        let text = "1.5,room 1\n2.5,room 2".replace(',', delimiter);
        assert_eq!(classes(text, ""), "[1.5] room 1 | [2.5] room 2", "{delimiter:?}");
    }
    assert_eq!(classes("#f00,1\n#0f0,2", "label=0"), "[1.0] #f00 | [2.0] #0f0");
}

#[test]
fn booleans_and_whole_numbers_have_one_meaning() {
    assert_eq!(classes("TRUE,False,a\ntrue,FALSE,b", ""), "[1.0, 0.0] a | [1.0, 0.0] b");
    let sevens = "[1.0] 7 | [1.0] 7 | [1.0] 7 | [1.0] 7 | [1.0] 7.5 | [1.0] 07";
    assert_eq!(classes("1;7\n1;7.0\n1;7,00\n1;7E+00\n1;7.5\n1;07", ""), sevens);
}

#[test]
fn other_encodings_are_read_or_named() {
    let text = "größe\tlabel\r\n1.5\tcafé\r\n";
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(classes(utf16(&format!("\u{feff}{text}"), to_bytes), ""), "[1.5] café");
        assert_has(&classes(utf16(text, to_bytes), ""), &["UTF-16", "data.encoding"]);
    }
    assert_eq!(classes(utf16(text, u16::to_le_bytes), "encoding=utf-16le"), "[1.5] café");
    let latin = b"1,a\n2,caf\xe9";
    assert_eq!(classes(latin, "encoding=windows-1252"), "[1.0] a | [2.0] café");
    assert_has(&classes(latin, ""), &["t:2: this is not UTF-8 text", "data.encoding"]);
    let broken = [utf16("\u{feff}1,a\n2,", u16::to_le_bytes), vec![0x00, 0xd8, b'b', 0]].concat();
    assert_has(&classes(broken, ""), &["t:2: this is not UTF-16LE text", "data.encoding"]);
}

#[test]
fn the_label_is_named_or_an_error() {
    let table = "kind,a,b\n1,2.5,3\n0,4.5,6";
    assert_has(&classes(table, ""), &["no column is called label", "\"kind\", \"b\"", "data.label"]);
    assert_eq!(classes(table, "label=KIND"), "[2.5, 3.0] 1 | [4.5, 6.0] 0");
    assert_has(&classes("x,y,class\n1,2,a", ""), &["could be \"y\" or \"class\"", "data.label"]);
    assert_eq!(classes("x,y,class\n1,2,a", "ignore=y"), "[1.0] a");
    assert_has(&classes("x,y,z\n1,2,a", "label=z ignore=z"), &["is also in data.ignore"]);

    let unlabelled = "0.5,1.25,\n0.75,3,\n";
    assert_has(&classes(unlabelled, ""), &["either the labels are missing", "data.label = 1"]);
    assert_has(&numbers(unlabelled, "label=-1"), &["either the labels are missing"]);
    assert_eq!(numbers(unlabelled, "label=1"), "[0.5] 1.25 | [0.75] 3.0");
    assert_has(&classes("a,label\n1,\n2,", ""), &["t:2: column \"label\": the label is empty"]);
}

#[test]
fn a_missing_label_is_no_class_unless_it_is_named_as_one() {
    for mark in ["NA", "n/a", "NaN", "NULL", "Null", "None", "?", "#N/A"] {
        assert_has(&classes(format!("1,EU\n2,EU\n3,{mark}"), ""), &["t:3: column 2: the label is missing"]);
    }
    let regions = Classes::new(vec!["EU".into(), "NA".into()]);
    let (_, examples) = read_training(source("t", "1,EU\n2,NA", "").unwrap(), Target::Class(&regions)).unwrap();
    assert_eq!(spell_all(Ok(examples)), "[1.0] EU | [2.0] NA");
}

#[test]
fn a_header_of_numbers_is_never_taken_for_data() {
    let values = "50.5,49,51\n52,48.5,50\n47,50,49.5\n51,53,50\n49,52,48\n";
    for header in
        ["0,1,2", "1,2,3", "2021,2022,2023", "2019,2021,2024", "400.5,410.2,423.9", "2021,2022,total", "2023,2022,2021"]
    {
        let table = format!("{header}\n{values}");
        assert_has(&numbers(&table, ""), &["t:1: this row could be a header or data", "data.header"]);
        assert!(numbers(&table, "header=true label=-1").starts_with("[50.5, 49.0] 51.0 |"), "{header}");
    }
    let sales = "500,4000,900,north\n5000,700,3000,south\n".repeat(3);
    for header in ["2021,2022,2023,region", "2023,2022,2021,region", "1,1000,2000,region"] {
        assert_has(&classes(format!("{header}\n{sales}"), ""), &["could be a header or data"]);
    }
    assert_has(&numbers("0,1,2,0\n3,0,1,7\n0,5,9,0\n1,2,0,4", ""), &["could be a header or data"]);
    assert_has(&classes("0,1,2,species\n5,3,1,cat\n2,7,1,cat", ""), &["could be a header or data"]);
    assert_has(&classes("0,1,2,3,4\n5,5,5,5,1", ""), &["could be a header or data"]);
    assert_has(&numbers("0,1\n0.5,0.25\n0.3,0.7", ""), &["could be a header or data"]);
    assert_has(&numbers("2021,2022\n50,51", ""), &["could be a header or data"]);
    assert_eq!(numbers("0,1,2\n5,3,1", "header=false"), "[0.0, 1.0] 2.0 | [5.0, 3.0] 1.0");
}

#[test]
fn an_ordinary_first_row_is_data() {
    let tables = ["0,1,2,cat\n5,3,1,dog\n2,7,1,cat", "1,2,3\n4,5,6", "0,1,1\n1,0,1\n0,0,0\n1,1,0", "0,1\n1,0\n0,1"];
    for table in tables {
        assert_eq!(classes(table, "").split('|').count(), table.lines().count(), "{table}");
    }
    for first in ["NA,NA,NA,cat", ",,,cat", "None,None,None,cat", "NaN,NaN,NaN,cat"] {
        assert_eq!(classes(format!("{first}\n1,2,4,cat"), ""), "[Missing, Missing, Missing] cat | [1.0, 2.0, 4.0] cat");
    }
    assert_has(&classes("5%,7%,9%,cat\n1,2,4,cat", ""), &["t:1: column 1: expected a number"]);
    assert_eq!(classes("59,50,Y\n41,50,N", ""), "[59.0, 50.0] Y | [41.0, 50.0] N");
    assert_eq!(classes("a,spam\n1,spam\n2,ham", "label=-1"), "[1.0] spam | [2.0] ham");
}

#[test]
fn a_mark_that_could_group_thousands_needs_evidence_or_the_setting() {
    let german = "87;1;-8;2.684\n12;0;5;950";
    assert_has(&numbers(german, ""), &["t:1: column 4: 2.684 could be 2684, or have three decimals", "data.decimal"]);
    assert_has(&numbers(&german.replace(';', "\t"), ""), &["data.decimal"]);
    let cases = [
        (german, "decimal=,", "[87.0, 1.0, -8.0] 2684.0 | [12.0, 0.0, 5.0] 950.0"),
        (german, "decimal=.", "[87.0, 1.0, -8.0] 2.684 | [12.0, 0.0, 5.0] 950.0"),
        ("2.684;7\n0.125;3", "", "[2.684] 7.0 | [0.125] 3.0"),
        ("2.684,7\n1.125,3", "", "[2.684] 7.0 | [1.125] 3.0"),
        ("2,684;7\n1,5;3", "", "[2.684] 7.0 | [1.5] 3.0"),
        ("2.684;7\n1.234,5;3", "", "[2684.0] 7.0 | [1234.5] 3.0"),
        ("\"2,684\",7\n\"1,234.5\",3", "", "[2684.0] 7.0 | [1234.5] 3.0"),
        ("2\u{a0}684,5;7\n1'000;3", "", "[2684.5] 7.0 | [1000.0] 3.0"),
    ];
    for (table, settings, expected) in cases {
        assert_eq!(numbers(table, settings), expected, "{table}");
    }
    for table in ["1,234;7\n5;3", "1,5;7\n1.234;3", "\"1,234\",7\n1.5,3"] {
        assert_has(&numbers(table, ""), &["or have three decimals", "data.decimal"]);
    }
    assert_has(&numbers("1,5;7\n2.5;3", ""), &["t:2: column 1: 2.5 has another decimal mark than \"1,5\" on line 1"]);
    assert_has(
        &numbers("weight\n87,4\n90,1", ""),
        &["t:2: \"87,4\" could be two cells, or one number", "data.decimal"],
    );
}

#[test]
fn a_late_number_cannot_change_what_the_marks_mean() {
    let start = "1.125,7\n".repeat(1500);
    assert_has(&numbers(&format!("{start}\"1,5\",3"), ""), &["t:1501: column 1: 1,5 has another decimal mark"]);
    assert_has(&numbers(&format!("{}2.684;3", "1;7\n".repeat(1500)), ""), &["t:1501: column 1: 2.684 could be"]);
}

#[test]
fn bad_tables_name_the_line_and_the_cause() {
    let cases: [(&[u8], &str); 20] = [
        (b"", "t: there are no rows"),
        (b"1\n2", "t: there is only one column"),
        (b"1,2,a\n\n\r\n3,x,a", "t:4: column 2: expected a number, got \"x\""),
        (b"1,2,a\n1,inf,a", "t:2: column 2: expected a finite number"),
        (b"1,2,a\n1,1e39,a", "t:2: column 2: expected a finite number"),
        (b"1,2,a\n1,2,a\n1,2", "t:3: expected 3 cells, got 2"),
        (b"1,2,a\n1,2,a\n1,2,3,a", "t:3: expected 3 cells, got 4"),
        (b"1,2,\"a\n1,2,b\n", "t:1: a closing quote is missing"),
        (b"1,2,\"a\n1,2,\"b\n", "t:1: column 3: the label runs over several lines"),
        (b"1,x,a\n1,2,b", "t:1: this row could be a header or data"),
        (b"p,q,y\n1,2,3,a\n2,2,3,b", "t:2: expected 3 cells, got 4"),
        (b",p,y\n0.5,1,a", "t: column 1 has no name"),
        (b"p,p,y\n0,1,a", "t: there is more than one column `p`"),
        (b"p,y\nAnn,a\nBob,b\nCy,a\nDi,b", "t: no input is left, since column \"p\" is left out: an identifier"),
        (b"y,p,q\na,1,2\nb,3,4\nTotal,4,6", "t:4: this row holds the totals"),
        (b"PK\x03\x04\xff", "t: this is a zip archive or a workbook"),
        (b"\x89PNG", "t: this is an image"),
        (b"[\n {\"a\": 1}\n]", "t:1: expected JSON Lines, with one object on each line"),
        (b"{\"a\": 1, \"y\": 2,}", "t:1: this is not a record of JSON Lines"),
        (b"{\"a\": 1, \"y\": 2}\n{\"a\": 2}", "t:2: column \"y\": the label is empty"),
    ];
    for (text, expected) in cases {
        let got = classes(text, "");
        assert!(got.starts_with(expected), "expected {expected}, got {got}");
    }
}

#[test]
fn numbers_keep_the_digits_that_f32_lacks() {
    assert_eq!(numbers("1700000001,7\n1700000002,3", ""), "[1700000001.0] 7.0 | [1700000002.0] 3.0");
}
