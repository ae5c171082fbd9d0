"""A text classifier from Hugging Face, for any batch and any length that it has positions for.

Run `onnx-verify text_classifier.py`. The tokenizer stays outside the graph. Your program can load
it without PyTorch, with `tokenizers.Tokenizer.from_file("tokenizer.json")`.
"""

from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
tokenizer = AutoTokenizer.from_pretrained(NAME)
tokenizer.backend_tokenizer.save("tokenizer.json")

# Texts of different lengths, so that the padding is tested too.
SOME = ["A warm and funny film.", "Dull."]
OTHERS = ["I left before the end, and I should have left sooner.", "Wonderful!", "Not bad at all."]

subject = AutoModelForSequenceClassification.from_pretrained(NAME)
inputs = tokenizer(SOME, padding=True, return_tensors="pt", return_token_type_ids=False)
other_inputs = tokenizer(OTHERS, padding=True, return_tensors="pt", return_token_type_ids=False)
dynamic_shapes = {name: {0: "batch", 1: "length"} for name in inputs}
