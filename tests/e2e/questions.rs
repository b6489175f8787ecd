//! The study of hallucination on a pretrained model.
