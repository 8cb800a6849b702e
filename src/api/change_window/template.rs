//! Go templates, with `toJson` and `quote`, in which a missing key is an error.

use std::sync::Arc;

use gotmpl::{
    MissingKey, TemplateError, Value,
    parse::{Expr, ListNode, Node, PipeNode, TextNode},
};
use serde_json::Value as Json;

use super::functions;

const LONGEST_OUTPUT: usize = 64 << 10;
const MOST_ITERATIONS: u64 = 100_000;
const FUNCTIONS: [&str; 20] = [
    "and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "len", "index", "slice", "print", "printf", "println",
    "html", "js", "urlquery", "toJson", "quote",
];
const ROOT: &str = "template";
/// Stands on both sides of a field's number in the output of a message.
const MARK: char = '\0';

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Go(String),
    #[error("there is no function {0}; templates have Go's own, toJson and quote")]
    Function(String),
    #[error("define, block and template are not supported")]
    Nested,
    #[error("each if, range and with needs one end, and no else or end may stand alone")]
    Unbalanced,
    #[error("the output is longer than {LONGEST_OUTPUT} bytes")]
    TooLong,
    #[error(
        "a message can print a field of .target, such as {{{{ .target.metadata.name }}}}, but cannot compute with it"
    )]
    Target,
}

impl From<TemplateError> for Error {
    fn from(error: TemplateError) -> Self {
        match error {
            TemplateError::Write => Self::TooLong,
            other => Self::Go(format!("{:.200}", other.to_string())),
        }
    }
}

#[derive(Clone)]
pub struct Template(Arc<gotmpl::Template>);

/// What a template reads, converted once for all the templates that will.
pub struct Context(Value);

impl Context {
    pub fn new(data: &impl serde::Serialize) -> Result<Self, Error> {
        Ok(Self(gotmpl::to_value(data)?))
    }
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self::of(parse(text)?))
    }

    fn of(tree: ListNode) -> Self {
        let template = gotmpl::Template::new(ROOT).missing_key(MissingKey::Error).max_range_iters(MOST_ITERATIONS);
        Self(Arc::new(functions::add_to(template).add_parse_tree(ROOT, tree)))
    }

    pub fn render(&self, context: &Context) -> Result<String, Error> {
        functions::renew_budget();
        let mut output = Bounded(String::new());
        self.0.execute_template_fmt(&mut output, ROOT, &context.0)?;
        Ok(output.0)
    }
}

/// A rule's message. It is rendered before there is a request, so the fields of `.target` are left as gaps.
#[derive(Clone)]
pub struct Message {
    template: Template,
    fields: Vec<Vec<String>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// A path within the object that the request is about.
    Field(Vec<String>),
}

impl Message {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (mut tree, mut fields) = (parse(text)?, Vec::new());
        leave_gaps(&mut tree, &mut fields);
        Ok(Self { template: Template::of(tree), fields })
    }

    pub fn render(&self, window: &Json) -> Result<Vec<Piece>, Error> {
        let context = Context::new(&serde_json::json!({"window": window, "captured": {}}))?;
        let text = self.template.render(&context).map_err(|error| {
            let about_target = error == TemplateError::MissingKey { key: "target".into() }.into();
            if about_target { Error::Target } else { error }
        })?;
        let piece = |(i, part): (usize, &str)| {
            let field = part.parse().ok().filter(|_| i % 2 == 1).and_then(|number: usize| self.fields.get(number));
            field.map_or_else(|| Piece::Text(part.to_owned()), |path| Piece::Field(path.clone()))
        };
        Ok(text.split(MARK).enumerate().map(piece).collect())
    }
}

fn parse(text: &str) -> Result<ListNode, Error> {
    // The parser lets an open block pass, and drops all that follows a stray end. Either keeps it from reaching this.
    const LAST: &str = "the end of the template";
    let is_last = |node: &Node| {
        let Node::Action(action) = node else { return false };
        let mut args = action.pipe.commands.iter().flat_map(|command| &command.args);
        args.any(|arg| matches!(arg, Expr::String(_, text) if &**text == LAST))
    };
    if text.trim().is_empty() {
        return Err(Error::Go("is empty".into()));
    }
    let template = gotmpl::Template::new(ROOT).parse(&format!("{text} {{{{{LAST:?}}}}}"))?;
    let mut tree = template.lookup(ROOT).ok_or(Error::Unbalanced)?.clone();
    if template.templates().len() > 1 {
        return Err(Error::Nested);
    }
    tree.nodes.pop().filter(is_last).ok_or(Error::Unbalanced)?;
    // The space that kept a last brace apart from ours goes again.
    if let Some(Node::Text(last)) = tree.nodes.last_mut() {
        last.text = last.text.strip_suffix(' ').unwrap_or(&last.text).into();
    }
    check(&tree).map(|()| tree)
}

/// Refuses now what would otherwise fail, or recurse, only when the window opens.
fn check(list: &ListNode) -> Result<(), Error> {
    fn pipe(pipe: &PipeNode) -> Result<(), Error> {
        pipe.commands.iter().flat_map(|command| &command.args).try_for_each(expression)
    }
    fn expression(expr: &Expr) -> Result<(), Error> {
        match expr {
            Expr::Identifier(_, name) if !FUNCTIONS.contains(&name.as_str()) => Err(Error::Function(name.to_string())),
            Expr::Pipe(_, inner) => pipe(inner),
            Expr::Chain(_, inner, _) => expression(inner),
            _ => Ok(()),
        }
    }
    list.nodes.iter().try_for_each(|node| match node {
        Node::List(list) => check(list),
        Node::Action(action) => pipe(&action.pipe),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            pipe(&branch.pipe).and(check(&branch.body)).and(branch.else_body.iter().try_for_each(check))
        }
        Node::Template(_) | Node::Define(_) => Err(Error::Nested),
        Node::Text(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
    })
}

fn leave_gaps(list: &mut ListNode, fields: &mut Vec<Vec<String>>) {
    for node in &mut list.nodes {
        match node {
            Node::List(list) => leave_gaps(list, fields),
            Node::If(branch) => {
                [&mut branch.body].into_iter().chain(&mut branch.else_body).for_each(|list| leave_gaps(list, fields));
            }
            Node::Action(action) => {
                if let Some((path, quotes)) = printed_field(&action.pipe) {
                    let text = format!("{quotes}{MARK}{}{MARK}{quotes}", fields.len()).into();
                    *node = Node::Text(TextNode { pos: action.pos, text });
                    fields.push(path);
                }
            }
            _ => {}
        }
    }
}

/// The path in `.target.a.b` or `index .target.a "b"`, and the quotes that a `| quote` asks for.
fn printed_field(pipe: &PipeNode) -> Option<(Vec<String>, &'static str)> {
    let commands: Vec<_> = pipe.commands.iter().map(|command| &command.args[..]).collect();
    let (source, quotes) = match commands[..] {
        [source] => (source, ""),
        [source, [Expr::Identifier(_, name)]] if name == "quote" => (source, "\""),
        _ => return None,
    };
    let (path, keys) = match source {
        [Expr::Field(_, path)] => (path, &[][..]),
        [Expr::Identifier(_, name), Expr::Field(_, path), keys @ ..] if name == "index" => (path, keys),
        _ => return None,
    };
    let (root, path) = path.split_first()?;
    let keys = keys.iter().map(|key| if let Expr::String(_, key) = key { Some(key.to_string()) } else { None });
    let path = path.iter().map(|name| Some(name.to_string())).chain(keys).collect::<Option<Vec<_>>>()?;
    (root == "target" && pipe.decl.is_empty() && !path.is_empty()).then_some((path, quotes))
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() + text.len() > LONGEST_OUTPUT { Err(std::fmt::Error) } else { self.0.write_str(text) }
    }
}
