"""Detecting sites into a project, one after another or on a cluster. Each is stored as soon as it is done."""

from terrablink.project.batch.jobs import NewDates, NewSurvey, Outcome, SiteJob
from terrablink.project.batch.run import detect_sites

__all__ = ["NewDates", "NewSurvey", "Outcome", "SiteJob", "detect_sites"]
