"""The conformance suite: what the trainer and the evaluator take for granted of every objective."""
