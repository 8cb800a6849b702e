//! The template functions that build values. All the calls of one rendering share a budget, since what they build
//! need never reach the output.

use std::{
    cell::Cell,
    fmt::Write,
    sync::{Arc, OnceLock},
};

use gotmpl::{Result, Template, TemplateError, Value};
use serde_json::Value as Json;

/// In bytes, of arguments and results.
const BUDGET: usize = 8 << 20;
const COST_OF_A_CALL: usize = 256;
/// The library cuts a width or a precision to this.
const WIDEST: usize = u16::MAX as usize;
const BUILT_IN: [&str; 7] = ["print", "printf", "println", "html", "js", "urlquery", "slice"];

thread_local! {
    /// The library gives functions no state, and a rendering never leaves its thread.
    static LEFT: Cell<usize> = const { Cell::new(0) };
}

pub fn renew_budget() {
    LEFT.set(BUDGET);
}

pub fn add_to(template: Template) -> Template {
    let template = template.func("toJson", |args| {
        metered(args, || match args {
            [value] => Ok(json(value).to_string().into()),
            _ => Err(TemplateError::Exec("toJson takes one value".into())),
        })
    });
    let template = template.func("quote", |args| {
        metered(args, || match args {
            [Value::String(text)] => Ok(Json::from(&**text).to_string().into()),
            _ => Err(TemplateError::Exec("quote takes one string; for other values use toJson, or print first".into())),
        })
    });
    BUILT_IN.into_iter().fold(template, |template, name| {
        template.func(name, move |args| {
            if let ("printf", [Value::String(format), values @ ..]) = (name, args) {
                afford_format(format, values)?;
            }
            metered(args, || built_in(name, args))
        })
    })
}

fn spent() -> TemplateError {
    TemplateError::Exec(format!("its functions would handle more than {BUDGET} bytes"))
}

/// Takes all that is written to it out of the budget.
struct Meter;

impl Write for Meter {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        LEFT.set(LEFT.get().checked_sub(text.len()).ok_or(std::fmt::Error)?);
        Ok(())
    }
}

fn charge(values: &[Value]) -> Result<()> {
    values.iter().try_for_each(|value| write!(Meter, "{value} ")).map_err(|_| spent())
}

fn metered(args: &[Value], call: impl FnOnce() -> Result<Value>) -> Result<Value> {
    LEFT.set(LEFT.get().checked_sub(COST_OF_A_CALL).ok_or_else(spent)?);
    charge(args)?;
    let result = call()?;
    charge(std::slice::from_ref(&result)).map(|()| result)
}

/// Any verb may print any of the values again, at any width, so the worst case has to fit beforehand.
fn afford_format(format: &str, values: &[Value]) -> Result<()> {
    let before = LEFT.get();
    charge(values)?;
    let worst = format.matches('%').count().saturating_mul(before - LEFT.replace(before) + WIDEST);
    if worst > before { Err(spent()) } else { Ok(()) }
}

/// The library's own functions can be reached only from a template.
fn built_in(name: &str, args: &[Value]) -> Result<Value> {
    let result = Arc::new(OnceLock::new());
    let kept = result.clone();
    let template = Template::new(name).func("keep", move |values| {
        kept.get_or_init(|| values.first().cloned());
        Ok(Value::Nil)
    });
    let operands: Vec<_> = (0..args.len()).map(|i| format!("(index . {i})")).collect();
    let template = template.parse(&format!("{{{{keep ({name} {})}}}}", operands.join(" ")))?;
    template.execute_to_string(&Value::List(args.into()))?;
    Ok(result.get().cloned().flatten().unwrap_or(Value::Nil))
}

fn json(value: &Value) -> Json {
    match value {
        Value::Bool(value) => Json::from(*value),
        Value::Int(value) => Json::from(*value),
        Value::Uint(value) => Json::from(*value),
        Value::Float(value) => Json::from(*value),
        Value::String(text) => Json::from(&**text),
        Value::List(items) => items.iter().map(json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (key.to_string(), json(value))).collect(),
        _ => Json::Null,
    }
}
