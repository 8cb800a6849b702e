//! The kinds that a target names.

use crate::api::syntax::no_longer_than;

/// A name in which `*` stands for any run of characters. The rest is letters, digits, `-` and `.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Glob(String);

impl Glob {
    fn new(text: &str) -> Result<Self, String> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.*".contains(&byte));
        plain
            .then(|| Self(text.into()))
            .ok_or_else(|| format!("{text:?} may have only letters, digits, '-', '.' and '*'"))
    }

    /// The one name that it matches, if it has no star.
    pub fn exact(&self) -> Option<&str> {
        (!self.0.contains('*')).then_some(&self.0)
    }

    pub fn is_any(&self) -> bool {
        self.0 == "*"
    }

    pub fn matches(&self, name: &str) -> bool {
        let Some((head, tail)) = self.0.split_once('*') else { return self.0 == name };
        let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
        let inner = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
        inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
    }

    pub fn regex(&self) -> String {
        format!("^{}$", self.0.replace('.', "[.]").replace('*', ".*"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindPattern {
    pub group: Glob,
    pub version: Glob,
    pub kind: Glob,
}

impl KindPattern {
    pub(super) fn group_and_version(api_version: &str) -> Result<(Glob, Glob), String> {
        let (group, version) = match no_longer_than(api_version, 256)?.trim() {
            "" | "v1" => ("", "v1"),
            text => text.split_once('/').unwrap_or((text, "*")),
        };
        if version.is_empty() {
            return Err(format!("{api_version:?} has no version after the slash"));
        }
        Ok((Glob::new(group)?, Glob::new(version)?))
    }

    pub(super) fn kind(text: &str) -> Result<Glob, String> {
        if text.is_empty() { Err("is empty".into()) } else { Glob::new(no_longer_than(text, 256)?) }
    }

    pub fn is_exact(&self) -> bool {
        [&self.group, &self.version, &self.kind].iter().all(|glob| glob.exact().is_some())
    }

    pub fn is_node(&self) -> bool {
        [&self.group.0, &self.version.0, &self.kind.0] == ["", "v1", "Node"]
    }
}

impl std::fmt::Display for KindPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.group.0.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{} {}", self.group.0, self.version.0, self.kind.0)
    }
}
