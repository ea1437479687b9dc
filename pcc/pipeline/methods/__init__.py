"""The geometry methods. To add one, subclass `GeometryMethod` in a new module and list it here."""

from pcc.pipeline.methods.base import GeometryMethod
from pcc.pipeline.methods.bounded import BoundedMethod
from pcc.pipeline.methods.lossless import LosslessMethod
from pcc.pipeline.methods.survey import SurveyMethod
from pcc.pipeline.methods.sweep import SweepMethod
from pcc.pipeline.methods.voxel import VoxelMethod

# In the order in which the encoder and the decoder try them. The last never declines.
GEOMETRY_METHODS: tuple[type[GeometryMethod], ...] = (
    SweepMethod,
    BoundedMethod,
    SurveyMethod,
    LosslessMethod,
    VoxelMethod,
)
