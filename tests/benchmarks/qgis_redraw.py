"""QGIS's time to redraw views of a raster. It runs under the Python that has python3-qgis.

Standard input: {"files": [...], "size": [w, h], "extents": [[west, south, east, north], ...]}
"""

import json
import sys
import time

from qgis.core import QgsApplication, QgsMapRendererParallelJob, QgsMapSettings, QgsRasterLayer, QgsRectangle
from qgis.PyQt.QtCore import QSize

wish = json.load(sys.stdin)
application = QgsApplication([], False)
application.initQgis()
layers = [QgsRasterLayer(file, file) for file in wish["files"]]
settings, times = QgsMapSettings(), []
settings.setOutputSize(QSize(*wish["size"]))
settings.setDestinationCrs(layers[0].crs())
for number, extent in enumerate(wish["extents"]):
    settings.setLayers([layers[number % len(layers)]])
    settings.setExtent(QgsRectangle(*extent))
    start = time.perf_counter()
    job = QgsMapRendererParallelJob(settings)
    job.start()
    job.waitForFinished()
    times.append(time.perf_counter() - start)
print(json.dumps(times[len(layers) :]), flush=True)
