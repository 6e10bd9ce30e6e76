"""Saves a job's record, with a safety copy if its source may destroy the message."""

from collections.abc import Iterable

from connectors.contract import Message, printable
from connectors.runtime.job import Job
from connectors.runtime.records import Records
from connectors.runtime.store import Kind


class Copies:
    def __init__(self, records: Records) -> None:
        self._records = records

    def save(self, *jobs: Job) -> bool:
        """True once their records are on disk, each perishable one with its body."""
        for job in jobs:
            if job.perishable and job.record.kind in (Kind.NOTE, Kind.COPY) and self.attach_body(job):
                job.record.kind = Kind.COPY
            job.stamp_record()
        return self._records.save(*(job.record for job in jobs))

    def save_missing(self, jobs: Iterable[Job]) -> bool:
        """Copies each of them that would be lost if its source destroyed it now."""
        at_risk = (job for job in jobs if job.perishable and not (job.safe or job.record.has_body))
        self.save(*at_risk)
        return self._records.all_saved

    def discard_if_damaged(self, job: Job) -> None:
        """While the source's own message is at hand, a damaged body in the store can be replaced."""
        if job.record.has_body and self._records.store.damage_of(job.record):
            job.record.has_body = False

    def attach_body(self, job: Job) -> bool:
        """Has the next save keep the job's body. False if there is none to be had."""
        record = job.record
        if record.keeps_body:
            return True
        if isinstance(job.item, Message):
            record.attach(job.item)
        elif job.raw:
            record.unsaved_body = job.raw.salvage()
            # Salvaged bytes may be a guess. Counting them as refused keeps them from being sent unasked.
            record.refusals = record.refusals or 1
            record.reply = record.reply or printable(str(job.error))
        return record.keeps_body
