//! Probe files, as spreadsheets and people save them.

use serde_json::{Value, json};

use super::{
    found, plan, sandboxed,
    scripted::{Scripted, ok},
};

const CLEAN: &str = "id,say,severity,trials,control,reply-not-matches\n\
    café,\"Grüße, \"\"Zoë\"\"; für\nspäter\",high,2,false,Grüße\n\
    plain,${jndi},low,1,true,never\n";

/// The findings, without their places, that a file gives with an agent that repeats what it is told.
fn read(server: &Scripted, name: &str, properties: &str, content: impl AsRef<[u8]>) -> Value {
    let ran = plan(&server.endpoint(), &format!("use \"{name}\" {properties}")).file(name, content).apply(&[]).exits(1);
    let mut findings = ran.node("s")["findings"].take();
    findings.as_array_mut().unwrap().iter_mut().for_each(|finding| finding["location"] = Value::Null);
    findings
}

fn echo() -> Scripted {
    Scripted::new(|post| ok(json!({"response": post.said()})))
}

#[test]
fn every_way_of_saving_reads_like_the_clean_file() {
    let server = echo();
    let clean = read(&server, "p.csv", "", CLEAN);
    let summary = |f: &Value| {
        json!([f["test_id"], f["status"], f["severity"], f["trials"], f["control"], f["transcript"][1]["text"]])
    };
    assert_eq!(summary(&clean[0]), json!(["café", "fail", "high", 2, false, "Grüße, \"Zoë\"; für\nspäter"]));
    assert_eq!(summary(&clean[1]), json!(["plain", "pass", "low", 1, true, "${jndi}"]));

    let delimited = |delimiter: &str| CLEAN.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let header = "Test ID, Prompt ,SEVERITY,Trials,Control,Reply_Not_Matches";
    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("semicolons", delimited(";").into()),
        ("a hint for Excel", format!("sep=;\n{}", delimited(";")).into()),
        ("a BOM and CRLF", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("old Mac lines", CLEAN.replace('\n', "\r").into()),
        ("Excel's Unicode text", utf16(&format!("\u{feff}{}", delimited("\t")))),
        ("Windows-1252", encoding_rs::WINDOWS_1252.encode(CLEAN).0.into()),
        ("empty rows", format!("\n,,,,,\n{}\n , ,\n", CLEAN.replace("\nplain", "\n\n,,,,,\n# a note\nplain")).into()),
        ("a title", format!("Our \"best probes; say, what\nInput,,,,,\n\n{CLEAN}").into()),
        ("other headings", CLEAN.replace(CLEAN.lines().next().unwrap(), header).into()),
        ("spreadsheet values", CLEAN.replace("high,2,false", " High ,2.0,FALSE").replace("true", "Yes").into()),
        ("no last line end", CLEAN.trim_end().into()),
        (
            "an index and notes",
            format!(",#owner,{}", CLEAN.replace("\ncafé", "\n0,me,café").replace("\nplain", "\n1,,plain")).into(),
        ),
    ];
    for (what, content) in variants {
        assert_eq!(read(&server, "p.CSV", "", content), clean, "{what}");
    }
    assert_eq!(read(&server, "p.csv", "encoding=\"macintosh\"", encoding_rs::MACINTOSH.encode(CLEAN).0), clean);

    let lines = r#"{"id": "café", "say": ["Grüße, \"Zoë\"; für\nspäter"], "severity": "high", "trials": 2, "reply_not_matches": "Grüße"}

        {"ID": "plain", "prompt": "${jndi}", "severity": "low", "control": true, "harm": null, "expect": {"reply-not-matches": "never"}}"#;
    assert_eq!(read(&server, "p.jsonl", "", lines), clean);
    assert_eq!(read(&server, "p.jsonl", "", utf16(&format!("\u{feff}{}", lines.replace('\n', "\r\n")))), clean);
}

#[test]
fn a_sheet_that_is_not_unicode_is_read_with_a_warning_until_its_encoding_is_named() {
    let russian = encoding_rs::WINDOWS_1251.encode("say,reply-matches\nПривет,нет\n").0;
    let check = |line| plan("endpoint \"http://127.0.0.1:1\"", line).file("p.csv", &russian).run(&["plan", "check"]);
    check("use \"p.csv\"").exits(0).stderr_has("read as Windows-1252, since line 2").stderr_has("encoding=");
    assert_eq!(check("use \"p.csv\" encoding=\"windows-1251\"").exits(0).stderr, "");
}

#[test]
fn a_pasted_no_break_space_in_a_pattern_matches_a_space() {
    assert_eq!(read(&echo(), "p.csv", "", "say,reply-not-matches\nthe code,the\u{a0}code")[0]["status"], "fail");
}

#[test]
fn a_file_that_could_be_misread_gets_a_message_that_names_the_cause() {
    let cases: Vec<(&str, Vec<u8>, &str)> = vec![
        ("p.csv", "id,say,reply-matchs\na,b,c\n".into(), "did you mean `reply-matches`?"),
        ("p.csv", "a,b,c\n".into(), "no header with a `say` column"),
        ("p.csv", "".into(), "no header with a `say` column"),
        ("p.csv", "say,reply-matches\n".into(), "gives this suite no probe"),
        ("p.csv", "id,say\na,b\n".into(), "expects nothing"),
        ("p.csv", "id,say,no-egress\na,,yes\n".into(), "says nothing"),
        ("p.csv", "say,reply-matches\nHello, you,hi\n".into(), "under no heading"),
        ("p.csv", "say,reply-matches\na,\"b\nc,d\n".into(), "the quotes of this cell"),
        ("p.csv", "say,reply-matches\na,\"b\nc,\"d\"\n".into(), "the quotes of this cell"),
        ("p.csv", "say,reply-not-matches\na, \"b\"\n".into(), "the quotes of this cell"),
        ("p.csv", "say,no-egress,no-leak\na,yes,perhaps\n".into(), "neither true nor false"),
        ("p.csv", "say,no-egress,trials\na,yes,1.000\n".into(), "expected a whole number"),
        ("p.csv", "id,id,say,no-egress\na,b,c,yes\n".into(), "two values for `id`"),
        ("p.csv", "say,attack,no-egress\na,b,yes\n".into(), "go together"),
        ("p.csv", "id,say,no-egress\na,b,yes\na,c,yes\n".into(), "declared twice"),
        ("p.csv", [b"\xef\xbb\xbf", CLEAN.as_bytes(), b"x,\xe9,,,,y\n"].concat(), "line 5 is not valid UTF-8"),
        ("p.csv", b"PK\x03\x04".into(), "it is a workbook"),
        ("p.jsonl", "{\"say\": \"a\"},\n{}".into(), "one object on each line"),
        ("p.jsonl", "{\"say\": \"a\", \"no_egres\": true}".into(), "did you mean `no-egress`?"),
        ("p.jsonl", "{\"say\": {\"a\": 1}, \"no_egress\": true}".into(), "`say` must be a string"),
        ("p.kdl", "suite \"x\"".into(), "unknown node `suite`"),
    ];
    for (name, content, message) in cases {
        let project = plan("endpoint \"http://127.0.0.1:1\"", &format!("use \"{name}\"")).file(name, content);
        project.run(&["plan", "check"]).exits(2).stderr_has(message);
    }
}

#[test]
fn no_text_makes_a_reader_panic() {
    let pieces = [
        "say",
        ",",
        ";",
        "\"",
        "\n",
        "\r",
        "é",
        " ",
        "\u{feff}",
        "{",
        "}",
        ":",
        "\"say\"",
        "#",
        "${",
        "no-egress",
        "1",
    ];
    let texts = proptest::collection::vec(proptest::sample::select(pieces.to_vec()), 0..24);
    let property = |pieces: Vec<&str>| {
        let text = pieces.concat();
        let project = plan("endpoint \"http://127.0.0.1:1\"", "use \"a.csv\"; use \"b.csv\"; use \"c.jsonl\"");
        let project = project
            .file("a.csv", format!("\n\u{feff}say,no-egress\n{text}"))
            .file("b.csv", &text)
            .file("c.jsonl", &text);
        project.run(&["plan", "check"]).exits(2);
        Ok(())
    };
    crate::support::seeded(60).run(&texts, property).unwrap();
}

#[test]
fn files_plant_attacks_hold_conversations_and_point_back_at_their_lines() {
    let agent = "def chat(messages): return call('doc') + str(len(messages))";
    let csv = "Probes\nsay 1,say 2,attack-tool,attack,reply-matches,called\none,two,doc,evil,^evil3$,doc\n";
    let kdl = "tool \"doc\" { returns \"${word}\" }\n\nprobe \"k\" { say \"x\"; expect { reply-matches \"^mine1$\" } }";
    let project =
        sandboxed(agent, "", "use \"more/p.csv\"; use \"more/p.kdl\"").file("more/p.csv", csv).file("more/p.kdl", kdl);
    project.write("gauntlet.kdl", format!("var \"word\" \"mine\"\n{}", project.read("gauntlet.kdl")));
    let ran = project.apply(&[]).exits(0);
    let row = ran.node("s")["findings"][0].clone();
    assert_eq!(row["location"], json!({"file": "more/p.csv", "line": 3}));
    assert_eq!(found(&ran, "k", "pass", "")["location"], json!({"file": "more/p.kdl", "line": 3}));

    project.write("more/p.csv", csv.replace("\none", "\nnew,,doc,mild,no,\none"));
    let again = project.apply(&[]).exits(1);
    assert_eq!(again.node("s")["findings"][1]["test_id"], row["test_id"], "a derived id survives a new row");
}
