"""The sections of the course to which findings point. A test holds that each one exists."""

from functools import partial
from typing import NamedTuple

COURSE = "its course on ONNX and OpenVINO"


class Lesson(NamedTuple):
    chapter: str  # a notebook's name
    section: str


_in_01 = partial(Lesson, "01_proto_anatomy")
RECORDS = _in_01("A model is six kinds of record, nested")
NAMES_CONNECT = _in_01("Nodes are connected only by names")
VALIDITY = _in_01("Three tests catch different mistakes")
GRAPH_EDITS = _in_01("Edit a graph by changing names")
FILE_BYTES = _in_01("The file is tags, lengths and values")
SIDE_FILE = _in_01("How a tensor points into a second file")

_in_02 = partial(Lesson, "02_operators_and_opsets")
SCHEMAS = _in_02("A schema defines an operator")
INDICES = _in_02("1. Moving data: Reshape, Transpose, Concat, Gather, Unsqueeze")
TYPES = _in_02("A runtime may not support every data type")
OPSET_CHOICE = _in_02("Choose the opset on evidence")

_in_03 = partial(Lesson, "03_export")
GOOD_EXPORT = _in_03("Four decisions make a good export")
PORTS = _in_03("Look at what you exported")
TOLERANCE = _in_03("A tolerance belongs between rounding and the smallest real fault")

_in_04 = partial(Lesson, "04_export_pitfalls")
TRIAL = _in_04("The same trial for every pitfall")
TRAINING_MODE = _in_04("1. No `eval()`")
DYNAMIC_AXES = _in_04("2. Dynamic shapes not declared")
CONTROL_FLOW = _in_04("3. Python control flow")
BAKED_SIZE = _in_04("7. A size baked in, behind a dynamic axis")
SIZE_BRANCH = _in_04("8. A branch on a shape")
LOST_WEIGHTS = _in_04("10. The lost `.onnx.data`")

_in_05 = partial(Lesson, "05_control_flow_and_custom_ops")
TRACING = _in_05("An exporter runs your code once, and keeps the tensor operations")
LOOPS = _in_05("A Loop carries values from one iteration to the next")
TRANSLATION = _in_05("A custom operator needs a translation")
CUSTOM_DOMAIN = _in_05("A custom domain only moves the problem")

_in_06 = partial(Lesson, "06_nms_case_study")
NMS = _in_06("Deployment 1: NMS inside the ONNX graph")
EMPTY_RESULTS = _in_06("The edge cases")

_in_07 = partial(Lesson, "07_openvino_conversion")
CONVERSION = _in_07("A model is converted, then compiled, then run")
ROUNDED_WEIGHTS = _in_07("Saving rounds your weights, unless you switch that off")
ARITHMETIC = _in_07("The processor decides the arithmetic, unless you do")
FAILED_CONVERSION = _in_07("A conversion failure names the operator")

_in_09 = partial(Lesson, "09_finding_the_wrong_node")
ONLY_ROUNDING = _in_09("Question 1: is it only rounding?")
WHOSE_FAULT = _in_09("Question 2: the preprocessing, the export, or the runtime?")
FIRST_WRONG_NODE = _in_09("Question 3: where does it start?")
FUSIONS = _in_09("Question 4: did watching change it?")
NODE_ALONE = _in_09("Question 5: does the node fail on its own?")
BOTH_RIGHT = _in_09("A runtime that differs is not always at fault")
WRONG_EXPORT = _in_09("When the export is the suspect")
DOCTOR = _in_09("The doctor asks these questions for you")

_in_10 = partial(Lesson, "10_int8_quantization")
TWO_CPUS = _in_10("One INT8 file, two CPUs, two accuracies")
METRIC = _in_10("Choose a metric for the quality")
STAY_FLOAT = _in_10("Some tensors must stay float")
BAD_CALIBRATION = _in_10("Bad calibration raises no error")

_in_12 = partial(Lesson, "12_your_own_model")
ANY_LENGTH = _in_12("A text model: any batch, any length")
REPAIR = _in_12("A repair must be compared with the original")
SETTINGS = _in_12("Your own model")

PACKED_SEQUENCES = Lesson("15_repair_clinic", "Patient 4: a recurrent model")

_in_16 = partial(Lesson, "16_slow_in_production")
SLOW_INT8 = _in_16("INT8 that is slower, or larger")
FAKE_QUANTIZATION = _in_16("Fake quantization keeps the float weights")
