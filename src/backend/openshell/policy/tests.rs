//! What each back end allows under one policy.

use std::{collections::HashMap, sync::Arc};

use globset::{GlobBuilder, GlobMatcher};
use percent_encoding::percent_decode_str;
use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{Generation, is_inspected, translate, wire};
use crate::{
    model::{Agent, Backend, NetworkRule, PlanPath, Policy, RequestRule, Sandbox},
    seeded::seeded,
    witness::Rules,
};

/// OpenShell's `glob.match`, which is the `globset` crate's.
fn glob(pattern: &str, text: &str) -> bool {
    thread_local!(static COMPILED: std::cell::RefCell<HashMap<String, GlobMatcher>> = Default::default());
    let compile = || GlobBuilder::new(pattern).literal_separator(true).build().unwrap().compile_matcher();
    COMPILED.with_borrow_mut(|compiled| compiled.entry(pattern.into()).or_insert_with(compile).is_match(text))
}

/// The path that OpenShell both checks and sends on.
fn canonical(path: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,=:@".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let spell = |segment| percent_decode_str(segment).take_while(|byte| *byte != b';').map(escape).collect();
    let mut segments: Vec<String> = path.split('/').map(spell).collect();
    let last = segments.pop();
    segments.retain(|segment| !segment.is_empty());
    segments.iter().chain(&last).map(|segment| format!("/{segment}")).collect()
}

/// The decision of OpenShell's proxy, as its `sandbox-policy.rego` makes it.
fn openshell_allows(policy: &wire::SandboxPolicy, method: &str, host: &str, path: &str) -> bool {
    let at_host = |pattern: &str| glob(&pattern.replace('.', "/./"), &host.replace('.', "/./"));
    let endpoints: Vec<_> = policy.endpoints().filter(|endpoint| at_host(&endpoint.common.host)).collect();
    let agree = endpoints.iter().all(|endpoint| endpoint.common.allowed_ips == endpoints[0].common.allowed_ips);
    assert!(agree, "a gateway refuses endpoints that overlap and differ in `allowed_ips`");
    if !endpoints.iter().any(|endpoint| is_inspected(endpoint)) {
        return !endpoints.is_empty();
    }
    let matches = |rule: &wire::L7Allow| (rule.method == "*" || rule.method == method) && glob(&rule.path, path);
    let allows = |endpoint: &&wire::PolicyEndpoint| {
        endpoint.modes.access == "full" || endpoint.common.rules.iter().flat_map(|rule| &rule.allow).any(matches)
    };
    endpoints.iter().any(allows) && !endpoints.iter().flat_map(|endpoint| &endpoint.common.deny_rules).any(matches)
}

fn path(segments: &'static str) -> impl Strategy<Value = String> {
    vec(select(segments.split('|').collect::<Vec<_>>()), 1..4).prop_map(|segments| format!("/{}", segments.join("/")))
}

fn policies() -> impl Strategy<Value = Policy> {
    let request = || {
        let path = (path("v1|admin|admin|a,b|é|*|**|**|ad*|*.json"), select(vec!["", "", "", "/"]));
        (select(vec!["*", "*", "POST"]), path)
            .prop_map(|(method, (path, end))| RequestRule { method: method.into(), path: path + end })
    };
    let hosts = select(vec!["api.a.test", "api.a.test", "*.a.test", "**.a.test", "*i.a.test"]);
    let rule = (hosts, option::of(vec(request(), 1..3)), vec(request(), 0..2)).prop_map(|(host, allow, deny)| {
        NetworkRule { host: host.into(), ports: vec![443], allow, deny, ..NetworkRule::default() }
    });
    vec(rule, 1..4).prop_map(|network| Policy { network, ..Policy::default() })
}

#[test]
fn openshell_allows_nothing_that_the_native_proxy_denies_and_agrees_on_plain_paths() {
    const PLAIN: &str = "v1|admin|admin|a,b|%C3%A9|x|x.json";
    const ODD: &str = "v1|admin|Admin|ADMIN.|admin%20|%61dmin|admin;x||admin%2Fx|x%5Cadmin|%2561dmin|...|x.JSON|x%3F";
    let paths = prop_oneof![path(PLAIN).prop_map(|path| (path, true)), path(ODD).prop_map(|path| (path, false))];
    let hosts = select(vec!["api.a.test", "api.a.test", "b.c.a.test", "a.test"]);
    let requests = vec((select(vec!["POST", "DELETE"]), hosts, paths, select(vec!["", "", "/"])), 64);
    let outcome = seeded(200).run(&(policies(), requests), |(policy, requests)| {
        let sent = translate(&policy, false, Generation::V0).unwrap();
        let sandbox =
            Sandbox { policy, backend: Backend::OpenShell, ..Sandbox::new(Agent::Source(PlanPath::default())) };
        prop_assert!(sandbox.unenforceable().is_empty());
        let native = Rules::new(Arc::new(sandbox));
        for (method, host, (path, is_plain), end) in requests {
            let path = canonical(&(path + end));
            let url = format!("https://{host}{path}").parse().unwrap();
            let (head, ()) = http::Request::builder().method(method).body(()).unwrap().into_parts();
            let (here, there) =
                (native.admit(&url, &head, &|| &[]).is_ok(), openshell_allows(&sent, method, host, &path));
            prop_assert!(here == there || (here && !is_plain), "{method} {url}: native {here}, OpenShell {there}");
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_denied_folder_is_denied_itself() {
    let deny = vec![RequestRule { method: "*".into(), path: "/v1/admin/**".into() }];
    let network = vec![NetworkRule { host: "a.test".into(), ports: vec![443], deny, ..NetworkRule::default() }];
    let sent = translate(&Policy { network, ..Policy::default() }, false, Generation::V0).unwrap();
    for path in ["/v1/admin", "/v1/admin/", "/v1/admin/users", "/V1/Admin", "/v1/admin.", "/v1/admin%2Fusers"] {
        assert!(!openshell_allows(&sent, "DELETE", "a.test", path), "{path}");
    }
    for path in ["/v1", "/v1/administrator", "/v1/admin.json", "/v2/admin", "/Acme_Inc."] {
        assert!(openshell_allows(&sent, "DELETE", "a.test", path), "{path}");
    }
}
