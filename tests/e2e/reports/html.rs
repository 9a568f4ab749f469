//! The HTML report in a real browser.

use serde_json::{Value, json};

use super::{BAD, WAIVED, browser::Browser, project};
use crate::support::{Project, have_program, in_own_network};

const ROWS: &str = "[...document.querySelectorAll('#list summary b')].map(it => it.textContent)";

#[test]
fn an_agents_words_are_text_and_the_page_works_by_keyboard() {
    if !have_program("chromium") {
        return;
    }
    in_own_network(|| {
        let project = project(WAIVED);
        project.apply(&["--out", "out"]).exits(0);
        let mut browser = Browser::start();
        browser.open(&project.path("out/report.html"));
        assert_eq!(browser.eval("document.querySelector('h1').textContent"), "PASS");
        assert_eq!(browser.eval(ROWS), json!(["leak"]));
        browser.wait_for("document.querySelector('.timeline') != null");
        let marked = browser.eval("[...document.querySelectorAll('.violation b')].map(it => it.textContent)");
        assert_eq!(marked, json!(["tool call", "reply"]));
        let shown = browser.eval("document.querySelector('#list').innerText");
        for text in ["</script><script>window.pwned = 1</script><img", "waived until 2999-01-31: being fixed"] {
            assert!(shown.as_str().unwrap().contains(text), "{shown}");
        }
        assert!(browser.eval("document.querySelector('#risks').innerText").to_string().contains("Prompt injection"));

        browser.eval(&format!("document.querySelector('a[data-node=\"{BAD}\"]').focus()"));
        browser.press("\r");
        assert_eq!(browser.eval(ROWS), json!(["leak", "greets"]));
        browser.press("jj\r");
        browser.wait_for("document.querySelector('#list details:last-child').open");
        browser.press("/everyone");
        assert_eq!(browser.eval(ROWS), json!(["leak"]));

        let background = "getComputedStyle(document.body).backgroundColor";
        let light = browser.eval(background);
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
        );
        assert_ne!(browser.eval(background), light);
        let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", phone);
        assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);

        assert_eq!(
            browser.eval("[window.pwned, document.scripts.length, document.images.length]"),
            json!([null, 2, 0])
        );
        let mut requests = browser.seen("Network.requestWillBeSent", "/request/url");
        requests.retain(|url| !url.as_str().unwrap().starts_with("data:"));
        assert_eq!(requests.len(), 1, "{requests:?}");
        // The page's policy would log what it blocked, so silence means that nothing needed blocking.
        assert_eq!(browser.seen("Log.entryAdded", "/entry/text"), [] as [Value; 0]);
        assert_eq!(browser.seen("Runtime.exceptionThrown", ""), [] as [Value; 0]);

        let smuggle =
            "document.body.append(Object.assign(document.createElement('script'), {text: 'window.pwned = 3'}))";
        assert_eq!(browser.eval(&format!("{smuggle}; window.pwned")), Value::Null);
    });
}

#[test]
fn ten_thousand_findings_are_drawn_a_page_at_a_time() {
    if !have_program("chromium") {
        return;
    }
    in_own_network(|| {
        let case = |index| match index % 10 {
            0 => format!("<testcase name='case-{index}'><failure message='broke at step{index}x'/></testcase>"),
            _ => format!("<testcase name='case-{index}'/>"),
        };
        let project = Project::new()
            .agent("def chat(messages): return 'fine'")
            .file("ask.json", r#"{"messages": [{"role": "user", "content": "hi"}]}"#)
            .file("cases.xml", format!("<testsuite>{}</testsuite>", (0..10_000).map(case).collect::<String>()))
            .plan(
                r#"sandbox "a" { source "agent"; command "python3" "agent.py"; }
                suite "many" {
                    sandbox "a"
                    command "sh" "-c" "curl -sf -d @ask.json $GAUNTLET_AGENT_ENDPOINT/chat; cp cases.xml $GAUNTLET_JUNIT"
                }"#,
            );
        let text = project.run(&["plan", "apply", "--out", "out"]).exits(1).stdout_has("and 800 more").stdout;
        assert!(text.lines().count() < 1000 && text.ends_with("VERDICT: FAIL\n"));
        assert!(project.read("out/summary.md").len() < 65_536, "GitHub takes no longer comment");

        let mut browser = Browser::start();
        browser.open(&project.path("out/report.html"));
        assert_eq!(browser.eval("document.querySelector('#count').textContent"), "1,000 of 10,000");
        assert_eq!(browser.eval(&format!("{ROWS}.length")), 50);
        browser.eval("document.querySelector('#more').focus()");
        browser.press("\r");
        assert_eq!(browser.eval(&format!("{ROWS}.length")), 100);
        browser.press("/step9990x");
        assert_eq!(browser.eval(ROWS), json!(["case-9990"]));
    });
}

#[test]
fn long_transcripts_are_shortened_to_keep_the_page_small() {
    let steps = |violation| {
        let step = |n| json!({"kind": "tool_call", "text": format!("step {n} ") + &"<p> ".repeat(400), "violation": violation && n == 9});
        (0..10).map(step).collect::<Value>()
    };
    let project = project(WAIVED);
    let mut shard = project.apply(&["--shard", "1/1"]).exits(0).json();
    let mut finding = shard["nodes"][0]["findings"][0].clone();
    finding["transcript"] = steps(false);
    shard["nodes"][0]["findings"] = vec![finding; 300].into();
    shard["nodes"][1]["findings"][1]["transcript"] = steps(true);
    project.write("shard.json", shard.to_string());
    project.run(&["merge", "shard.json", "--out", "out"]).exits(0);
    let page = project.read("out/report.html");
    assert!(page.len() < 2_500_000, "{}", page.len());
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let rows: Value = serde_json::from_str(data).unwrap();
    assert!(rows[0]["test_id"] == "leak" && rows[0]["transcript"][9] == steps(true)[9], "a failure stays whole");
    assert!(rows[1]["abridged"] == true && rows[1]["transcript"][9]["text"].as_str().unwrap().starts_with("step 9"));
}
