//! The set of kinds that a program knows, with their types erased.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::columns::check_tables;
use crate::{Job, Kind, Output, ParamError, Port, Presenter, Run, Wiring, params};

/// A kind with its parameters filled in. The methods are those of [`Kind`] and [`Run`].
pub trait Configured: Send + Sync {
    /// The parameters, with defaults filled in.
    fn params(&self) -> Value;
    /// See [`Kind::resolve`].
    fn resolve(&mut self) {}
    /// See [`Kind::check`].
    fn check(&self, inputs: &Wiring) -> Result<(), ParamError>;
    /// See [`Kind::columns`].
    fn columns(&self, file: &str, inputs: &Wiring) -> Option<Vec<String>>;
    /// See [`Kind::withholds`].
    fn withholds(&self, _file: &str) -> Option<String> {
        None
    }
    /// See [`Kind::gpus`].
    fn gpus(&self) -> usize;
    /// See [`Kind::forecast`].
    fn forecast(&self, job: &Job) -> Option<String>;
    /// See [`Run::run`].
    fn run(&self, job: &Job) -> Result<()>;
}

type RunFn<K> = fn(&K, &Job) -> Result<()>;
type Configure = dyn Fn(&Value) -> Result<Box<dyn Configured>, ParamError> + Send + Sync;

struct Typed<K>(K, RunFn<K>);

impl<K: Kind> Configured for Typed<K> {
    fn params(&self) -> Value {
        serde_json::to_value(&self.0).expect("parameters read from JSON can be written as JSON")
    }

    fn resolve(&mut self) {
        self.0.resolve();
    }

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        self.0.check(inputs)
    }

    fn columns(&self, file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        self.0.columns(file, inputs)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        self.0.withholds(file)
    }

    fn gpus(&self) -> usize {
        self.0.gpus()
    }

    fn forecast(&self, job: &Job) -> Option<String> {
        self.0.forecast(job)
    }

    fn run(&self, job: &Job) -> Result<()> {
        (self.1)(&self.0, job)?;
        check_tables(K::OUTPUTS, job.out())
    }
}

/// One registered kind.
pub struct Entry {
    /// See [`Kind::NAME`].
    pub name: &'static str,
    /// See [`Kind::VERSION`].
    pub version: u32,
    /// See [`Kind::INPUTS`].
    pub inputs: &'static [Port],
    /// See [`Kind::OUTPUTS`].
    pub outputs: &'static [Output],
    /// See [`Kind::NOT_IN_KEY`].
    pub not_in_key: &'static [&'static str],
    /// See [`Kind::PARALLEL`].
    pub parallel: bool,
    /// See [`Kind::ELASTIC`].
    pub elastic: bool,
    /// See [`Kind::INCREMENTAL`].
    pub incremental: &'static [&'static str],
    /// See [`Kind::PRESENT`].
    pub present: Option<Presenter>,
    /// The executable that runs its jobs, if it is not the one that planned them.
    pub program: Option<&'static str>,
    resolve_with: Option<fn(&mut Value)>,
    make_schema: fn() -> Value,
    schema: OnceLock<Value>,
    configure: Box<Configure>,
}

impl Entry {
    /// The JSON Schema of the parameters, with no references in it.
    pub fn schema(&self) -> &Value {
        self.schema.get_or_init(self.make_schema)
    }

    /// Reads a stage's `with:`, checking types and ranges, and [resolves](Kind::resolve) it.
    pub fn configure(&self, with: &Value) -> Result<Box<dyn Configured>, ParamError> {
        let mut with = Cow::Borrowed(with);
        if let Some(resolve) = self.resolve_with {
            resolve(with.to_mut());
        }
        let mut configured = self.read(&with)?;
        configured.resolve();
        Ok(configured)
    }

    /// Reads parameters without resolving them, as a job must: its key was made from them.
    pub fn read(&self, with: &Value) -> Result<Box<dyn Configured>, ParamError> {
        let configured = (self.configure)(with)?;
        params::check_ranges(with, self.schema())?;
        Ok(configured)
    }

    /// The port that takes the input `name`.
    pub fn port(&self, name: &str) -> Option<&'static Port> {
        let named = self.inputs.iter().find(|port| port.name == name);
        named.or_else(|| self.inputs.iter().find(|port| port.name == "*"))
    }
}

/// The kinds that a program knows, by name.
///
/// Adding a kind compiles the code that reads and describes its parameters, which is large and runs
/// once a job. So most shipped crates mark their `register` as `#[inline]`: that code is then compiled
/// in the command's crate, which is not optimised.
#[derive(Default)]
pub struct Registry(BTreeMap<&'static str, Entry>);

impl Registry {
    /// Adds a kind whose jobs run in this executable.
    pub fn add<K: Run>(&mut self) -> &mut Self {
        self.insert::<K>(K::run, None)
    }

    /// Adds a kind that another crate declares, with `run` as its work.
    pub fn add_with<K: Kind>(&mut self, run: RunFn<K>) -> &mut Self {
        self.insert(run, None)
    }

    /// Adds a kind whose jobs run as `program job SPEC`. The program is looked for beside this
    /// executable, then on `PATH`, and should call [`serve`](crate::serve).
    pub fn delegate<K: Kind>(&mut self, program: &'static str) -> &mut Self {
        self.insert::<K>(|_, _| bail!("`{}` runs in another program", K::NAME), Some(program))
    }

    /// The kind called `name`.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }

    /// Every kind, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }

    fn insert<K: Kind>(&mut self, run: RunFn<K>, program: Option<&'static str>) -> &mut Self {
        let entry = Entry {
            name: K::NAME,
            version: K::VERSION,
            inputs: K::INPUTS,
            outputs: K::OUTPUTS,
            not_in_key: K::NOT_IN_KEY,
            parallel: K::PARALLEL,
            elastic: K::ELASTIC,
            incremental: K::INCREMENTAL,
            present: K::PRESENT,
            program,
            resolve_with: K::RESOLVE_WITH,
            make_schema: || {
                let settings = schemars::generate::SchemaSettings::draft07();
                let settings = settings.with(|settings| settings.inline_subschemas = true);
                settings.into_generator().into_root_schema_for::<K>().to_value()
            },
            schema: OnceLock::new(),
            configure: Box::new(move |with| Ok(Box::new(Typed(K::parse(with)?, run)))),
        };
        assert!(self.0.insert(K::NAME, entry).is_none(), "two kinds are named `{}`", K::NAME);
        self
    }
}
