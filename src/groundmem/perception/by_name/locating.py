"""Where the detector finds a name, for the object memory and for `where`."""

from collections.abc import Sequence
from concurrent.futures import Future

from groundmem.frame import Frame, Image, Mark, Vector
from groundmem.models.detector import Detector
from groundmem.perception.by_name.photo import FOUND, Photo, Thing
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.vision import WORKER, Vision


def recognise(detector: Detector, name: str, image: Image) -> Future[Vector | None]:
    """The centre of the named thing, as fractions of the image."""

    def centre() -> Vector | None:
        thing = _best(detector, name, "", 0, image)
        return None if thing is None else thing.box.reshape(2, 2).mean(axis=0, dtype=float)

    return WORKER.submit(centre)


def find_in(detector: Detector, name: str, frame: Frame, cameras: Sequence[str]) -> Mark | None:
    """The named thing in the first of these cameras that shows it. It waits for the detector."""
    for camera in filter(frame.shows, cameras):
        if thing := WORKER.submit(
            _best, detector, name, camera, frame.index, frame.pictures[camera].rgb
        ).result():
            return thing.mark(name)
    return None


def where_carried(vision: Vision, name: str, now: Frame) -> Mark | None:
    """Where the thing that was last carried under this name has come to be. It waits for the detector."""

    def look() -> Mark | None:
        views = vision.views_until(name, now)
        found = [*(view.landed for view in views), *(view.last_held for view in views)]
        return next((thing.mark(name) for thing in found if thing), None)

    return vision.submit(look, [now]).result()


def _best(detector: Detector, name: str, camera: str, index: int, image: Image) -> Thing | None:
    phrase = Phrase.of(name)
    things = Photo(camera, index, image, detector, [phrase.words, *phrase.synonyms]).things
    best = max((t for t in things if not t.is_robot(phrase)), key=lambda t: t.score(phrase), default=None)
    return best if best and best.score(phrase) > FOUND else None
