//! What a test needs beyond a kubeconfig. Its name says so, so that `--skip needs_audit` leaves it out.

#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The API servers' audit logs.
    Audit,
    /// An API server of its own, to stop or to change throughout.
    Servers,
    /// kube-controller-manager's garbage collector and namespace controller.
    Gc,
}

impl Need {
    /// Fails unless the running test's name declares the need, and the need is `met`.
    pub fn require(self, met: bool) {
        let marker = format!("needs_{self:?}").to_lowercase();
        if let Some(test) = test_name() {
            assert!(test.contains(&marker), "put `{marker}` in the name of {test} or of its module");
        }
        assert!(met, "this fleet cannot serve a test that is marked {marker}; leave it out with --skip {marker}");
    }
}

/// The test runner names each test's thread after it.
pub(crate) fn test_name() -> Option<String> {
    std::thread::current().name().filter(|name| name.contains("::")).map(str::to_owned)
}
