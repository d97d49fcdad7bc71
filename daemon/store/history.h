/*
 * Keeps the books of the sums: how far each level reaches, and which steps are to go. All of it is
 * within the caller's transaction.
 */
#pragma once

#include "format/schema.h"
#include "format/sums.h"
#include "store/writer.h"

/* The events whose samples reach back in time. */
#define HISTORY_WAITS "('" SCHEMA_OFF_CPU "', '" SCHEMA_WAKERS "')"

/* How long a level's steps are kept, given the setting, where 0 is no limit. */
int64_t history_age_of(int level, int64_t history_age_ns);

/* 0 if the level has not begun. */
int64_t history_summed_until(struct writer *writer, int64_t recording_id, int level);
/* Returns where summing is to go on, which is not before `oldest_ns`. */
int64_t history_begin_level(struct writer *writer, int64_t recording_id, int level,
                            int64_t oldest_ns);
void history_note_summed(struct writer *writer, int64_t recording_id, int level, int64_t until_ns);
/* Samples before then have gone without being summed. It leaves a gap that says so. */
void history_note_skipped(struct writer *writer, int64_t recording_id, int64_t until_ns);
/* Samples or names from then on have changed, so what can be summed again will be. */
void history_note_revised(struct writer *writer, int64_t recording_id, int64_t since_ns);

/* For one that another replaces. */
void history_remove_step(struct writer *writer, int64_t step_id);
/* A level's oldest step, or all of the burst that it is in. */
void history_expire_step(struct writer *writer, int64_t step_id);
void history_remove_all(struct writer *writer, int64_t recording_id);
/* Removes about so many rows of the steps that are to go. Returns whether there were any. */
bool history_tidy(struct writer *writer, int64_t rows);

/* Before the losses up to then are removed. */
void history_keep_losses(struct writer *writer, int64_t recording_id, int64_t until_ns);
/* Removes the gaps, bursts, losses and builds from before all that a recording still has. */
void history_forget(struct writer *writer, int64_t recording_id);

/* Of the persistent recordings: single samples, then each level. 0 where there is nothing. */
struct history_reach {
    int64_t since_ns[1 + SUM_LEVELS];
};
struct history_reach history_measure(struct writer *writer);
