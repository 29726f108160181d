"""Failures that a user can act on. Each carries its HTTP status and a stable code."""


class GadYoloError(Exception):
    status = 500
    code = "internal_error"


class BadImage(GadYoloError):
    status, code = 400, "bad_image"


class BadBody(GadYoloError):
    status, code = 400, "bad_body"


class Unauthorized(GadYoloError):
    status, code = 401, "unauthorized"


class Forbidden(GadYoloError):
    status, code = 403, "forbidden"


class NotFound(GadYoloError):
    status, code = 404, "not_found"


class ModelNotLoaded(NotFound):
    code = "model_not_loaded"


class UploadStalled(GadYoloError):
    status, code = 408, "upload_stalled"


class TooLarge(GadYoloError):
    status, code = 413, "too_large"


class BadOption(GadYoloError):
    status, code = 422, "bad_option"


class Overloaded(GadYoloError):
    status, code = 429, "overloaded"


class NotReady(GadYoloError):
    status, code = 503, "not_ready"


class CameraNotLive(NotReady):
    code = "camera_not_live"


class DeadlinePassed(GadYoloError):
    status, code = 504, "deadline_passed"


class BadModel(GadYoloError):
    code = "bad_model"


class BackendFailure(GadYoloError):
    code = "backend_failure"


class MissingExtra(GadYoloError):
    code = "missing_extra"
