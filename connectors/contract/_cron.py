"""A schedule as a setting."""

from datetime import datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from gateway_client.config import SettingError


def _checked(line: str) -> str:
    try:
        next(CronSim(line, datetime.now()))
    except (CronSimError, StopIteration) as error:
        remedy = 'Write minute, hour, day, month and weekday: "0 6 * * *".'
        raise SettingError(f"is no schedule ({str(error) or 'it never comes'})", remedy) from None
    return line


CronLine = Annotated[str, AfterValidator(_checked)]
