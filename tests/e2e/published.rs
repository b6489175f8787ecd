//! The figures of paper 2, from its authors' records.
