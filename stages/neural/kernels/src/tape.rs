//! Reverse-mode differentiation: each operation of a pass leaves a closure that undoes it.

use std::rc::Rc;

use crate::matrix::Matrix;
use crate::simd::{add, vectorised};

/// Numbers the activations of one pass.
pub type Id = usize;

/// A row of floats for each token of a pass.
#[derive(Clone)]
pub struct Activations {
    pub(crate) matrix: Rc<Matrix>,
    pub(crate) id: Id,
}

impl Activations {
    /// A copy of `values`, in rows of `columns`, for a pass that takes no gradient.
    pub fn new(values: &[f32], columns: usize) -> Self {
        Self { matrix: Rc::new(Matrix::of(values, columns)), id: Id::MAX }
    }

    /// The floats, row by row.
    pub fn values(&self) -> &[f32] {
        self.matrix.values()
    }

    /// The floats in a row.
    pub fn columns(&self) -> usize {
        self.matrix.columns
    }

    /// The matrix to change in place, which is a copy if a backward pass will read it.
    pub(crate) fn into_parts(self) -> (Matrix, Id) {
        (Rc::unwrap_or_clone(self.matrix), self.id)
    }
}

type Backward<'a> = Box<dyn FnOnce(&mut Gradients) + 'a>;

pub struct Tape<'a> {
    /// None in a pass that takes no gradient.
    steps: Option<Vec<Backward<'a>>>,
    count: usize,
}

impl<'a> Tape<'a> {
    pub fn new(records: bool) -> Self {
        Self { steps: records.then(Vec::new), count: 0 }
    }

    pub fn records(&self) -> bool {
        self.steps.is_some()
    }

    /// A number for activations that get their gradient from an operation that comes later.
    pub fn number(&mut self, matrix: Matrix) -> Activations {
        self.count += 1;
        Activations { matrix: Rc::new(matrix), id: self.count - 1 }
    }

    /// Adds a step to the backward pass.
    pub fn on_backward(&mut self, step: impl FnOnce(&mut Gradients) + 'a) {
        if let Some(steps) = &mut self.steps {
            steps.push(Box::new(step));
        }
    }

    /// The `output` of an operation. `backward` gets the gradient at it, and adds those at the
    /// operation's inputs and weights.
    pub fn record(
        &mut self,
        output: Matrix,
        backward: impl FnOnce(Rc<Matrix>, &mut Gradients) + 'a,
    ) -> Activations {
        let output = self.number(output);
        let id = output.id;
        self.on_backward(move |gradients| backward(gradients.take(id), gradients));
        output
    }

    /// Runs the steps in reverse, from the gradient `d` at the activations `id`.
    pub fn backward(self, id: Id, d: Matrix, gradients: &mut Gradients) {
        gradients.at = vec![None; self.count];
        gradients.add(id, d);
        self.steps.into_iter().flatten().rev().for_each(|step| step(gradients));
    }
}

/// The gradient of the loss, as far as a backward pass has come.
pub struct Gradients<'g> {
    /// At each of the activations whose operation has yet to be undone.
    at: Vec<Option<Rc<Matrix>>>,
    /// At every weight, in one vector.
    pub weights: &'g mut [f32],
    /// At each expert's probability, from the load-balancing loss.
    pub balance: Vec<f32>,
    /// At each token's embedding, with the place of the table in `weights`.
    pub embedded: Option<(usize, Rc<Matrix>)>,
}

impl<'g> Gradients<'g> {
    pub fn new(weights: &'g mut [f32], balance: Vec<f32>) -> Self {
        Self { at: Vec::new(), weights, balance, embedded: None }
    }

    pub fn take(&mut self, id: Id) -> Rc<Matrix> {
        self.at[id].take().expect("the loss depends on all activations")
    }

    pub fn add(&mut self, id: Id, d: impl Into<Rc<Matrix>>) {
        let mut d = d.into();
        if let Some(earlier) = self.at[id].take() {
            vectorised!(add(Rc::make_mut(&mut d).values_mut(), earlier.values()));
        }
        self.at[id] = Some(d);
    }
}
