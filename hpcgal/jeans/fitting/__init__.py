"""The best fit of a force law and a tracer model, their likelihood, and the chains that sample it."""
