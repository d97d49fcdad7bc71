/* What a view of samples says about itself. */
#pragma once

#include "wire/describe.h"

/* The time that it covers. */
struct short_text summary_span(const Pmcd__Summary *summary);

/* The lines above a table: the recording, the event, and what is lost or cut. */
void summary_print(const Pmcd__Summary *summary);
void summary_print_recording(const Pmcd__Recording *recording);
void summary_print_notices(const Pmcd__Summary *summary);
/* The line below a table, if --limit has left rows out. */
void summary_print_more(uint64_t all, uint64_t shown);
/* Below a table or tree: that frames were left out, if any were. */
void summary_print_frames(const Pmcd__Summary *summary);
/* On stderr: why it is empty, and what would give better stacks. */
void summary_advise(const Pmcd__Summary *summary);
/* On stderr: that there are events other than the one shown. */
void summary_note_other_events(const Pmcd__Summary *summary, const Pmcd__Filter *filter);
