"""Fits a template to a scan, a point cloud or a head of another topology."""

from gmapkit.mesh.correspondence import Landmarks
from gmapkit.mesh.registration.landmarks import read_landmarks
from gmapkit.mesh.registration.report import Report
from gmapkit.mesh.registration.result import PoorFit, Registration
from gmapkit.mesh.registration.run import register

__all__ = ["Landmarks", "PoorFit", "Registration", "Report", "read_landmarks", "register"]
