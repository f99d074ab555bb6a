"""Between the tensors of the Open Inference Protocol and a model's rows and predictions."""
