//! The real cluster that these tests share, and a user's own namespace on it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use serde_json::Value;

use crate::support::{Project, Ran, docker::have_base, have, have_program, repo, succeeds, this_test_again};

pub const NODE: &str = "198.51.100.1";
pub const RUNNER: &str = "local.test/runner:1";
const ADMIN: &str = "GAUNTLET_TEST_CLUSTER";

struct Cluster {
    script: Child,
    folder: tempfile::TempDir,
}

impl Cluster {
    /// It lasts for as long as some test uses it.
    fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster = running.upgrade().unwrap_or_else(|| Self::start().into());
        *running = Arc::downgrade(&cluster);
        cluster
    }

    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("script.txt");
        let mut script = Command::new(repo("tests/fixtures/kubernetes/cluster.sh"))
            .args([folder.path(), Path::new(env!("CARGO_BIN_EXE_gauntlet"))])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let said = BufReader::new(script.stdout.take().unwrap()).lines().next().map(Result::unwrap);
        let cluster = Self { script, folder };
        assert_eq!(said.as_deref(), Some("ready"), "{}", fs::read_to_string(log).unwrap());
        cluster
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // This closes its standard input first.
        let _ = self.script.wait();
    }
}

/// Runs the calling test again in the cluster's network, which leads nowhere else.
pub fn on_cluster(test: impl FnOnce(&Namespace)) {
    if let Some(admin) = std::env::var_os(ADMIN) {
        return test(&Namespace::new(admin.into()));
    }
    let programs = ["kube-apiserver", "kubelet", "kubectl", "etcd", "cnitool", "containerd", "busybox"];
    if have("root", rustix::process::geteuid().is_root()) && programs.into_iter().all(have_program) && have_base() {
        let cluster = Cluster::shared();
        let mut enter = Command::new("nsenter");
        enter.arg(format!("--net=/proc/{}/ns/net", cluster.script.id()));
        this_test_again(enter.env(ADMIN, cluster.folder.path().join("admin.conf")));
    }
}

/// With a user who has the role of deploy/role.yaml there, and nothing else.
pub struct Namespace {
    pub name: String,
    pub admin: PathBuf,
    pub user: PathBuf,
}

impl Namespace {
    fn new(admin: PathBuf) -> Self {
        let name = format!("test-{}", std::process::id());
        let space = Self { user: admin.with_file_name(format!("{name}.conf")), name, admin };
        space.kubectl(&["create", "namespace", &space.name]);
        space.kubectl(&["apply", "-f", repo("deploy/role.yaml").to_str().unwrap()]);
        space.kubectl(&["create", "serviceaccount", "user"]);
        let account = format!("--serviceaccount={}:user", space.name);
        space.kubectl(&["create", "rolebinding", "user", "--role=gauntlet", &account]);
        let token = space.kubectl(&["create", "token", "user"]);
        let config = format!(
            "current-context: own\ncontexts: [{{name: own, context: {{cluster: c, user: u, namespace: {}}}}}]\n\
             clusters: [{{name: c, cluster: {{server: 'https://{NODE}:6443', certificate-authority: pki/ca.crt}}}}]\n\
             users: [{{name: u, user: {{token: {token}}}}}]\n",
            space.name
        );
        fs::write(&space.user, config).unwrap();
        space
    }

    /// As the cluster's administrator.
    pub fn kubectl(&self, args: &[&str]) -> String {
        let mut kubectl = Command::new("kubectl");
        kubectl.env("KUBECONFIG", &self.admin).args(["--cache-dir=", "--namespace", &self.name]).args(args);
        succeeds(&mut kubectl).stdout.trim().to_owned()
    }

    pub fn list(&self, kinds: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl(&["get", kinds, "-o", "json"])).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    pub fn leftovers(&self) -> String {
        self.kubectl(&["get", "jobs,pods,secrets", "-o", "name"])
    }

    /// `plan apply -o json` on so many pods, as the user.
    pub fn command(&self, project: &Project, pods: usize, args: &[&str]) -> Command {
        let mut command = project.command(&["plan", "apply", "-o", "json", "--pods", &pods.to_string()]);
        let image = if args.contains(&"--runner-image") { &[][..] } else { &["--runner-image", RUNNER] };
        command.env("KUBECONFIG", &self.user).args(image).args(args).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs that, and checks that it leaves nothing.
    #[track_caller]
    pub fn apply(&self, project: &Project, pods: usize, args: &[&str]) -> Ran {
        self.finish(self.command(project, pods, args).spawn().unwrap())
    }

    #[track_caller]
    pub fn finish(&self, run: Child) -> Ran {
        let ran = Ran::from(run.wait_with_output().unwrap());
        assert_eq!(self.leftovers(), "", "{}", ran.stderr);
        ran
    }
}
