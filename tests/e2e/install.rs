//! An installed `waymark`, away from the checkout.
