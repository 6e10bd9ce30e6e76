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
        """Saves the jobs' records, with the body of each perishable message. True once all are on disk."""
        for job in jobs:
            if job.perishable and job.record.kind in (Kind.NOTE, Kind.COPY) and self.attach_body(job):
                job.record.kind = Kind.COPY
            job.stamp_record()
        return self._records.save(*(job.record for job in jobs))

    def save_missing(self, jobs: Iterable[Job]) -> bool:
        """Saves a copy of each job that would be lost if its source destroyed the message now."""
        at_risk = (job for job in jobs if job.perishable and not (job.safe or job.record.has_body))
        self.save(*at_risk)
        return self._records.all_saved

    def discard_if_damaged(self, job: Job) -> None:
        """Forgets a damaged stored body, so that the next save replaces it from the source's message."""
        if job.record.has_body and self._records.store.damage_of(job.record):
            job.record.has_body = False

    def attach_body(self, job: Job) -> bool:
        """Makes the next save include the job's body. False if no body is available."""
        record = job.record
        if record.keeps_body:
            return True
        if isinstance(job.item, Message):
            record.attach(job.item)
        elif job.raw:
            record.unsaved_body = job.raw.salvage()
            # Salvaged bytes may be wrong. Count them as refused, so that only an operator can send them.
            record.refusals = record.refusals or 1
            record.reply = record.reply or printable(str(job.error))
        return record.keeps_body
