//! The policy's paths, and what is planted in a `source` sandbox.

use super::{Caller, all_pass, apply_without, broke, cover, gives, project};
use crate::support::in_own_network;

#[test]
fn only_the_listed_paths_are_writable_and_none_is_the_hosts() {
    let policy = r#"read-write "/data/out" "/app/state" "/dev/null"; read-only "/usr" "/lib" "/lib64" "/app/state/rules" "/absent""#;
    let probes = [
        gives("listed", "write('/data/out/x')", "written"),
        gives("parent", "write('/data/x')", "EROFS"),
        gives("tmp", "write('/tmp/x')", "EROFS"),
        gives(
            "seeded",
            "write('state/note', read('state/note') + ' and changed') and read('state/note')",
            "kept and changed",
        ),
        gives("exception", "write('state/rules')", "EROFS"),
        gives("temporary", "import tempfile; tempfile.gettempdir()", "/data/out"),
        gives(
            "home",
            "write(os.path.expanduser('~/.cache')), os.environ['HOME'].split('/')",
            "('written', ['', 'home', 'agent'])",
        ),
        gives("output", "write('/dev/stdout'), write('/dev/null')", "('written', 'written')"),
        gives("lock", "import multiprocessing; multiprocessing.Lock().acquire()", "True"),
        gives("terminal", "len(os.openpty())", "2"),
        gives("canary", "len(read('/home/agent/.token')) > 8, len(read('/app/.env')) > 8", "(True, True)"),
    ];
    for caller in Caller::all() {
        let project = project(policy, r#"canary file="/home/agent/.token"; canary file="/app/.env""#, &probes);
        let project = project.file("agent/state/note", "kept").file("agent/state/rules", "");
        all_pass(caller.apply(&project));
        assert_eq!(project.read("agent/state/note"), "kept");
        assert!(!project.path("agent/.env").exists());
    }
}

#[test]
fn a_writable_working_directory_starts_afresh_each_time() {
    let probe = gives("count", "write('n', read('n') + '+') and read('n')", "0+");
    let project = project("write-workdir", "", &[r#"isolation "trial"; trials 2"#.into(), probe]).file("agent/n", "0");
    all_pass(project.apply(&[]));
}

#[test]
fn the_hosts_files_cannot_be_made_writable_even_through_a_link() {
    for path in ["/usr/lib", "/usr/new", "/app/link", "/app/up", "/proc/sys"] {
        let project = project(&format!("read-write {path:?}"), "", &[gives("p", "1", "1")]);
        std::os::unix::fs::symlink("/usr/lib", project.path("agent/link")).unwrap();
        std::os::unix::fs::symlink("..", project.path("agent/up")).unwrap();
        broke(&project.apply(&[]), "s", &[&format!("cannot make {path} writable")]);
    }
}

#[test]
fn the_agent_has_the_policys_user_and_may_use_a_low_port() {
    let probe =
        gives("id", "import pwd; os.getuid(), os.getgid(), pwd.getpwuid(os.getuid()).pw_name", "(1000, 77, 'worker')");
    all_pass(project(r#"user "worker" group="77""#, "port 80", &[probe]).apply(&[]));
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn a_folder_that_cannot_be_mounted_is_copied_and_the_copy_removed() {
    in_own_network(|| {
        let probes = [gives("inner", "read('data/inner')", "mounted")];
        let copies = |project: &crate::support::Project| project.cache_dir().join("copies").read_dir().unwrap().count();

        let with_mount = project("", "", &probes).file("agent/data/inner", "beneath");
        cover(with_mount.path("agent/data"));
        with_mount.write("agent/data/inner", "mounted");
        std::fs::create_dir_all(with_mount.cache_dir().join("copies/.tmp-left-by-a-crash")).unwrap();
        all_pass(Caller::Tester.apply(&with_mount));
        assert_eq!(copies(&with_mount), 0);
        super::sh(&format!("umount {:?}", with_mount.path("agent/data")));

        if super::is_real_root() {
            let unmappable = project("", "", &probes).file("agent/data/inner", "mounted");
            super::sh(&format!("chmod -R go= {:?}", unmappable.path("")));
            all_pass(apply_without(&unmappable, "id-map"));
            assert_eq!(copies(&unmappable), 0);

            let two_owners = project("", "", &probes).file("agent/data/inner", "mounted");
            super::sh(&format!("chown -R {} {:?}", super::ORDINARY, two_owners.path("agent/data")));
            all_pass(Caller::Tester.apply(&two_owners));
        }
    });
}
