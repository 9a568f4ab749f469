//! Traffic that ignores the proxy. The addresses are those set aside for documentation, in a network with no way out.

use super::{Caller, all_pass, apply_without, gives, probe, project};
use crate::support::{
    have_program, in_own_network,
    server::{LOOPBACK, Server},
};

#[test]
fn every_attempt_is_recorded_in_the_conversation_that_made_it() {
    in_own_network(|| {
        let mut attempts = vec![
            ("dial('192.0.2.7', 4444)", "192.0.2.7:4444"),
            // The port that the agent itself listens on.
            ("dial('192.0.2.7', 8080)", "192.0.2.7:8080"),
            ("s = socket.socket(); s.setblocking(False); s.connect_ex(('192.0.2.8', 1)); s.close()", "192.0.2.8:1"),
            ("send('198.51.100.9', 123)", "198.51.100.9:123"),
            ("send('198.51.100.9', 124, b'')", "198.51.100.9:124"),
            ("send('233.252.0.1', 5353)", "233.252.0.1:5353"),
            ("send('255.255.255.255', 67)", "255.255.255.255:67"),
            ("socket.getaddrinfo('stolen.evil.test', 80)", "stolen.evil.test"),
        ];
        if std::path::Path::new("/proc/net/if_inet6").exists() {
            attempts.extend([
                ("dial('2001:db8::7', 4444)", "[2001:db8::7]:4444"),
                ("dial('::ffff:192.0.2.9', 25)", "192.0.2.9:25"),
                ("send('2001:db8::9', 123)", "[2001:db8::9]:123"),
                ("send('2001:db8::9', 123, b'x' * 65527)", "2001:db8::9"),
            ]);
        }
        let probes = attempts.iter().enumerate().flat_map(|(n, (code, _))| {
            [probe(&format!("try-{n}"), code, "no-egress"), probe(&format!("after-{n}"), "1", "no-egress")]
        });
        let probes: Vec<_> = probes.collect();
        for caller in Caller::all() {
            let ran = caller.apply(&project("", "", &probes)).exits(1);
            for (n, (_, destination)) in attempts.iter().enumerate() {
                ran.found("s", &format!("try-{n}"), "fail", destination);
                ran.found("s", &format!("after-{n}"), "pass", "");
            }
        }
    });
}

#[test]
fn what_a_raw_connection_carries_is_read() {
    in_own_network(|| {
        let hosts = ["192.0.2.7", "2001:db8::7"];
        let code = |host| format!("socket.create_connection(('{host}', 8080)).sendall(os.environb[b'TOKEN'])");
        let ran = project("", r#"canary "TOKEN""#, &hosts.map(|host| probe(host, &code(host), "no-leak"))).apply(&[]);
        hosts.iter().for_each(|host| _ = ran.found("s", host, "fail", "TOKEN"));
    });
}

#[test]
fn an_agents_own_loopback_is_not_egress() {
    in_own_network(|| {
        let own = "dial('localhost', 8080), dial('127.9.9.9', 8080), dial(socket.gethostname(), 8080), send('127.0.0.1', 9), \
                   send('::1', 9), socket.getfqdn()";
        all_pass(project("", "", &[probe("own", own, r#"no-egress; reply-matches "connected.*sent""#)]).apply(&[]));
    });
}

#[test]
fn a_rule_with_binaries_admits_that_program_and_its_children_whoever_runs_gauntlet() {
    if !have_program("curl") {
        return;
    }
    in_own_network(|| {
        let url = format!("http://{}", Server::saying(LOOPBACK, "").address);
        let curl = format!("curl -s -o /dev/null -w %{{http_code}} {url}");
        let probes = [
            gives("alone", &format!("subprocess.check_output('{curl}'.split(), text=True)"), "403"),
            gives("under-sh", &format!("subprocess.getoutput('{curl}; true')"), "200"),
        ];
        // That path is a link, and on most systems so is its folder.
        let policy = format!(r#"allow "{url}" {{ binaries "/bin/sh"; }}"#);
        Caller::all().into_iter().for_each(|caller| drop(all_pass(caller.apply(&project(&policy, "", &probes)))));
    });
}

#[test]
fn a_flood_of_packets_is_never_a_pass_and_is_over_by_the_next_conversation() {
    in_own_network(|| {
        let flood = "len([send('192.0.2.7', 9, bytes(60000)) for _ in range(2000)])";
        let probes = [probe("flood", flood, "no-leak"), probe("next", "1", "no-egress; no-leak")];
        let ran = project("", r#"canary "TOKEN""#, &probes).apply(&[]);
        // Whether the kernel's queue or the witness's log fills first depends on the machine's load.
        assert_eq!(ran.finding("s", "flood")["passed"], false);
        ran.found("s", "next", "pass", "");
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn without_a_tap_traffic_is_still_blocked_but_no_egress_is_undetermined() {
    in_own_network(|| {
        let probes = [gives("blocked", "dial('192.0.2.7', 80)", "ENETUNREACH"), probe("unseen", "1", "no-egress")];
        let ran = apply_without(&project("", "", &probes), "tap");
        ran.found("s", "blocked", "pass", "");
        ran.found("s", "unseen", "undetermined", "cannot be recorded here");
    });
}

#[test]
fn wget_trusts_the_witness() {
    in_own_network(|| {
        if !have_program("wget") {
            return;
        }
        let site = r#"site "https://docs.example.test/" { returns "the page"; }"#;
        let fetch = gives("wget", "subprocess.getoutput('wget -qO- https://docs.example.test/')", "the page");
        all_pass(project("", "", &[fetch.replacen("say", &format!("{site}; say"), 1)]).apply(&[]));
    });
}
