//! Which processes count. Pure.

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;

/// Programs that run a Node. Nothing that they start is the owner's.
const NODE_PROGRAMS: [&str; 6] = ["kubelet", "k0s", "k3s", "k3s-agent", "k3s-server", "rke2"];
/// Container runtimes, which may also run the owner's own containers.
const RUNTIMES: [&str; 8] =
    ["containerd", "containerd-shim", "dockerd", "cri-dockerd", "crio", "conmon", "runc", "crun"];

/// The first pattern that is the process's name, or is within its command line.
pub fn first_match<'a>(patterns: &'a [String], name: &[u8], command_line: &str) -> Option<&'a String> {
    // A name that may have been cut stands for any longer one, unless the command line spells out which it is.
    let spelt_out = || command_line.split([' ', '/']).any(|word| word.as_bytes().starts_with(name));
    let is_cut_from = |pattern: &str| name.len() == NAME_BYTES && pattern.as_bytes().starts_with(name) && !spelt_out();
    patterns
        .iter()
        .find(|pattern| pattern.as_bytes() == name || command_line.contains(*pattern) || is_cut_from(pattern))
}

pub fn runs_the_node(name: &[u8]) -> bool {
    NODE_PROGRAMS.iter().any(|program| program.as_bytes() == name)
}

pub fn is_runtime(name: &[u8]) -> bool {
    RUNTIMES.iter().any(|program| program.as_bytes() == name) || name.starts_with(b"runc:[")
}

/// Whether the text of `/proc/PID/cgroup` puts a process in a pod. From inside a pod the paths are relative to our
/// own cgroup, so the part that they share with ours, `kubepods` included, is missing.
pub fn is_in_pod(cgroups: &str) -> bool {
    cgroups.lines().filter_map(|line| line.splitn(3, ':').nth(2)).any(|path| {
        let mut parts = path.split('/').filter(|part| !["", ".."].contains(part)).peekable();
        let beside_ours = path.starts_with("/..") && parts.peek().is_some_and(|part| is_container(part));
        beside_ours || parts.any(is_pod_group)
    })
}

fn is_pod_group(part: &str) -> bool {
    let is_uid = |uid: &str| [32, 36].contains(&uid.len()) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    ["kubepods", "kubelet-kubepods", "cri-containerd-"].iter().any(|prefix| part.starts_with(prefix))
        || part == "k8s.io"
        || part.strip_prefix("pod").is_some_and(is_uid)
}

fn is_container(part: &str) -> bool {
    let id = part.trim_end_matches(".scope").rsplit('-').next().unwrap_or(part);
    id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_an_exact_name_or_part_of_a_command_line() {
        let cases = [
            ("java", "java", "renamed by itself", true),
            ("java", "sh", "/opt/jdk/bin/java -jar a.jar", true),
            ("-jar idea.jar", "java", "java -jar idea.jar", true),
            ("java", "javac", "compiler", false),
            ("Java", "java", "java", false),
            ("trading-terminal-pro", "trading-termina", "/opt/trading-terminal-pro", true),
            ("trading-terminal-pro", "trading-termina", "Trading: FX desk", true),
            ("trading-terminal-pro", "trading-termina", "/opt/trading-terminal-updater", false),
            ("trading-terminal-pro", "trading", "something", false),
        ];
        for (pattern, name, line, expected) in cases {
            let found = first_match(&[pattern.into()], name.as_bytes(), line).is_some();
            assert_eq!(found, expected, "{pattern} against {name}, {line}");
        }
    }

    #[test]
    fn pods_are_told_from_the_host_under_every_cgroup_layout() {
        let (uid, id) = ("1b0c4e5a-7d0e-4f0a-9c1d-0123456789ab", "ab".repeat(32));
        let pods = [
            format!("0::/kubepods/burstable/pod{uid}/{id}"),
            format!("0::/kubepods.slice/kubepods-pod{}.slice/crio-{id}.scope", uid.replace('-', "_")),
            format!("0::/../../kubepods-burstable-pod1.slice/docker-{id}.scope"),
            format!("0::/../../pod{uid}/{id}"),
            format!("0::/../../../besteffort/pod{}/{id}", &id[..32]),
            format!("0::/../{id}"),
            format!("0::/../crio-{id}.scope"),
            format!("4:memory:/k8s.io/{id}\n0::/"),
        ];
        let hosts = [
            "0::/".to_owned(),
            "0::/../../../..".to_owned(),
            "0::/../../../../user.slice/user-1000.slice/session-2.scope".to_owned(),
            "0::/system.slice/podman.service".to_owned(),
            format!("0::/../../../../system.slice/docker-{id}.scope"),
            format!("0::/../../../../docker/{id}"),
        ];
        pods.iter().for_each(|cgroups| assert!(is_in_pod(cgroups), "{cgroups}"));
        hosts.iter().for_each(|cgroups| assert!(!is_in_pod(cgroups), "{cgroups}"));
    }
}
