//! Finding the cluster and logging in, against a server that only says no.

use super::small_project;
use crate::support::{
    Project, Ran,
    server::{Answer, LOOPBACK, Server},
};

fn apply(project: &Project, kubeconfig: &str, more: &[&str]) -> Ran {
    let mut command = project.command(&["plan", "apply", "-o", "json", "--pods", "2"]);
    command.args(["--runner-image", "127.0.0.1:9/runner:1"]).args(more);
    command.env("KUBECONFIG", kubeconfig).env_remove("KUBERNETES_SERVICE_HOST").output().unwrap().into()
}

fn refusing() -> (Server, String) {
    Server::secure(LOOPBACK, "api.test", |_| Answer::new(401, r#"{"message": "Unauthorized"}"#))
}

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let (server, certificate) = refusing();
    let cluster =
        format!("server: 'https://{}/k8s', certificate-authority: ca.pem, tls-server-name: api.test", server.address);
    let plugin = "#!/bin/sh\ncase $KUBERNETES_EXEC_INFO in *ExecCredential*) ;; *) exit 1 ;; esac\n\
                  echo \"{\\\"status\\\": {\\\"token\\\": \\\"$1-$WORD\\\"}}\"";
    let project = small_project("")
        .program("login", plugin)
        .file("kube/ca.pem", certificate)
        .file("kube/token", "from-a-file\n")
        .file("empty", "")
        .file(
            "kube/clusters",
            format!(
                "current-context: other\nclusters:\n- name: c\n  cluster: {{{cluster}}}\nusers:\n\
                 - {{name: filed, user: {{tokenFile: token}}}}\n\
                 - {{name: cloud, user: {{exec: {{command: ../bin/login, args: [from], env: [{{name: WORD, value: plugin}}]}}}}}}\n"
            ),
        );
    let context = |user: &str| {
        let contexts =
            format!(r#"[{{"name": "n", "context": {{"cluster": "c", "user": "{user}", "namespace": "red"}}}}]"#);
        format!(r#"{{"current-context": "n", "contexts": {contexts}, "clusters": null, "preferences": {{}}}}"#)
    };
    let windows = format!("\u{feff}{}\r\n", context("filed"));
    for (own, token) in [(context("filed"), "from-a-file"), (windows, "from-a-file"), (context("cloud"), "from-plugin")]
    {
        project.write("own", own);
        apply(&project, "absent:empty:own::kube/clusters", &[]).broke("s", "log in again");
        let asked = &server.take()[0];
        assert!(asked.line().starts_with("POST /k8s/apis/batch/v1/namespaces/red/jobs?"), "{asked:?}");
        assert_eq!(asked.header("authorization"), format!("Bearer {token}"));
    }
}

#[test]
fn a_server_that_the_kubeconfig_does_not_vouch_for_gets_no_token() {
    let ((server, _), (_, other)) = (refusing(), refusing());
    let config = format!(
        "current-context: n\ncontexts: [{{name: n, context: {{cluster: c, user: u}}}}]\nusers: [{{name: u, user: {{token: made-up}}}}]\n\
         clusters: [{{name: c, cluster: {{server: 'https://{}', certificate-authority: ca.pem, tls-server-name: api.test}}}}]",
        server.address
    );
    apply(&small_project("").file("config", config).file("ca.pem", other), "config", &[]).broke("s", "certificate");
    assert!(server.connections() > 0 && server.asked().is_empty());
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let config = "current-context: n\ncontexts: [{name: n, context: {cluster: c}}]\nclusters: [{name: c, cluster: {}}]";
    let project = small_project("")
        .file("config", config)
        .file("broken", "users:\n- name: u\n  user: {token: plum-tiger-hill, }}\n")
        .file("unchosen", "contexts: []")
        .file("dangling", "current-context: gone")
        .file("bare.yaml", "nodeSelector: {pool: a}");
    for (kubeconfig, more, reason) in [
        ("absent", &[][..], "there is no kubeconfig at absent"),
        ("broken", &[], "line 3"),
        ("unchosen", &[], "no current context"),
        ("dangling", &[], "no context `gone`"),
        ("config", &["--namespace", "../kube-system"], "cannot be a namespace"),
        ("config", &["--pod-patch", "bare.yaml"], "under `spec:`"),
        ("config", &["--record", "tape"], "cannot be used with"),
    ] {
        assert!(!apply(&project, kubeconfig, more).exits(2).stderr_has(reason).stderr.contains("plum-tiger"));
    }
    project.run(&["plan", "apply", "--pods", "2"]).exits(2).stderr_has("--runner-image");
    project.run(&["pod", "hold", "0.1.0+0"]).exits(2).stderr_has("and the run has 0.1.0+0");
}
