//! A stage's `inputs:`, checked against the ports of its kind and the outputs of others.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use waymark_kind::{ANY, Entry, Port, TABLE, suggestion};

use crate::command::COMMAND;
use crate::manifest::{
    Checked, Data, ENVIRONMENT, Manifest, Node, Scope, Span, StageSpec, references,
};

/// One entry of `inputs:`.
pub(super) struct Input {
    pub name: String,
    pub port: &'static Port,
    pub span: Span,
    pub target: Target,
}

pub(super) enum Target {
    /// `{path: ...}`, which may use a job's axes.
    Path(Node),
    /// `stage` or `stage/file`, of which the file may use a job's axes.
    Stage { stage: usize, file: Option<Node> },
}

impl Input {
    /// The stage that it reads, unless it is a user's file.
    pub fn stage(&self) -> Option<usize> {
        if let Target::Stage { stage, .. } = self.target { Some(stage) } else { None }
    }
}

/// The inputs of `spec`. `stages` gives each stage's position in the manifest.
pub(super) fn inputs(
    manifest: &Manifest,
    spec: &StageSpec,
    kind: &Entry,
    stages: &HashMap<&str, usize>,
) -> Checked<Vec<Input>> {
    let mut inputs = Vec::new();
    for field in spec.inputs.fields("`inputs`")? {
        let name = field.checked_name("an input")?.to_owned();
        let port = kind.port(&name).ok_or_else(|| {
            let hint = suggestion(&name, kind.inputs.iter().map(|port| port.name));
            field.span.fault(format!("`{}` has no input `{name}`; {hint}", kind.name))
        })?;
        let target = match &field.value.data {
            Data::Text(text) => stage_target(manifest, text, field.value.span, stages)?,
            Data::Map(_) => {
                let [path] = field.value.record("an input", ["path"])?;
                path.text("`path`")?;
                Target::Path(path)
            }
            _ => {
                return Err(field.span.fault("an input is `stage`, `stage/file` or `{path: ...}`"));
            }
        };
        inputs.push(Input { name, port, span: field.value.span, target });
    }
    if let &Some((ref resolver, span)) = &spec.resolver {
        let port = kind.port(ENVIRONMENT).filter(|_| kind.name == COMMAND);
        let port =
            port.ok_or_else(|| span.fault("only a stage of kind `command` has `environment`"))?;
        let target = Target::Stage { stage: stages[&**resolver], file: None };
        inputs.push(Input { name: ENVIRONMENT.to_owned(), port, span, target });
    }
    let mut required = kind.inputs.iter().filter(|port| port.required);
    match required.find(|port| inputs.iter().all(|input| input.name != port.name)) {
        Some(Port { name, doc, .. }) => {
            Err(spec.span.fault(format!("the input `{name}` is missing: {doc}")))
        }
        None => Ok(inputs),
    }
}

pub(super) fn stage_target(
    manifest: &Manifest,
    text: &str,
    span: Span,
    stages: &HashMap<&str, usize>,
) -> Checked<Target> {
    let node = |text: &str| Node { span, data: Data::Text(text.into()) };
    let (head, tail) = text.split_once('/').unwrap_or((text, ""));
    // A parameter may give the stage, or the stage and the file.
    let head = text_of(&Scope { params: &manifest.params, axes: &[] }, &node(head))?;
    let (name, middle) = head.split_once('/').unwrap_or((&head, ""));
    let Some(&stage) = stages.get(name) else {
        let hint = match manifest.sources.folder(span).join(text).exists() {
            true => format!("for a file, write `{{path: {text}}}`"),
            false => suggestion(name, manifest.stages.iter().map(|stage| &stage.name)),
        };
        return Err(span.fault(format!("there is no stage `{name}`; {hint}")));
    };
    let file = (!middle.is_empty() || !tail.is_empty()).then(|| node(&format!("{middle}/{tail}")));
    Ok(Target::Stage { stage, file })
}

fn text_of(scope: &Scope, node: &Node) -> Checked<String> {
    match scope.fill(node, &mut 0)? {
        Value::String(text) if !text.is_empty() => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        Value::Null | Value::String(_) => {
            let hint = match references(node)?.first() {
                Some((name, _)) => format!("; give it with `--set {name}=...`"),
                None => String::new(),
            };
            Err(node.span.fault(format!("this input has no value{hint}")))
        }
        other => Err(node.span.fault(format!("this input must be text, found {other}"))),
    }
}

/// The user's file or folder that `node` names.
pub(super) fn user_path(manifest: &Manifest, scope: &Scope, node: &Node) -> Checked<PathBuf> {
    let text = text_of(scope, node)?;
    let used = references(node)?;
    let path = match text.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        // A parameter belongs to the study, even where a fragment uses it.
        None if node.text("")?.starts_with("${") => manifest.folder().join(&text),
        None => manifest.sources.folder(node.span).join(&text),
    };
    // What was typed on the command line was probably completed by the shell, from there.
    let typed = used
        .iter()
        .any(|(name, _)| manifest.set.iter().any(|set| set.split('.').next() == Some(name)));
    let path = if typed && !path.exists() && std::fs::exists(&text).unwrap_or(false) {
        text.into()
    } else {
        path
    };
    let fault = |why| node.span.fault(format!("cannot read {}: {why}", path.display()));
    path.metadata().map_err(fault)?;
    // A link keeps its own name, which a script may look at. The study's folder is resolved already.
    let own = manifest.sources.folder(Span::default());
    match path.parent().zip(path.file_name()).filter(|_| path != own) {
        Some((folder, name)) if folder == own => Ok(manifest.folder().join(name)),
        Some((folder, name)) => {
            Ok(Path::new(".").join(folder).canonicalize().map_err(fault)?.join(name))
        }
        None => path.canonicalize().map_err(fault),
    }
}

/// The file among the outputs of a job of `producer` that `input` reads, or none for all.
pub(super) fn output_file(
    input: &Input,
    file: Option<&Node>,
    scope: &Scope,
    producer: &Entry,
) -> Checked<Option<String>> {
    let (port, kind) = (input.port, producer.name);
    let fault = |why: String| Err(input.span.fault(why));
    let wanted = || format!("input `{}` takes a {}", input.name, port.data);
    let Some(file) = file else {
        return match producer
            .outputs
            .iter()
            .find(|output| port.accepts(output) && !output.path.contains('*'))
        {
            _ if port.data == ANY => Ok(None),
            Some(output) => Ok((output.path != ".").then(|| output.path.to_owned())),
            None if !producer.outputs.is_empty() => {
                fault(format!("{}, and `{kind}` writes none", wanted()))
            }
            None if port.data == TABLE => {
                fault(format!("{}: name it, as in `stage/table.parquet`", wanted()))
            }
            None => Ok(None),
        };
    };

    let file = text_of(scope, file)?;
    let parts: Vec<_> = file.split('/').filter(|part| !["", "."].contains(part)).collect();
    if parts.contains(&"..") {
        return fault("an input cannot leave its stage's outputs with `..`".to_owned());
    }
    let (file, Some(top)) = (parts.join("/"), parts.first()) else {
        return output_file(input, None, scope, producer);
    };
    let named = || producer.outputs.iter().filter(|output| output.path != ".");
    match named().find(|output| output.matches(&file)) {
        Some(output) if !port.accepts(output) && output.data != ANY => {
            fault(format!("{}, and `{file}` is a {}", wanted(), output.data))
        }
        None if named().next().is_some()
            && !named().any(|output| {
                output.matches(top) || output.path.starts_with(&format!("{top}/"))
            }) =>
        {
            let hint = suggestion(&file, named().map(|output| output.path));
            fault(format!("`{kind}` writes no `{file}`; {hint}"))
        }
        _ => Ok(Some(file)),
    }
}
