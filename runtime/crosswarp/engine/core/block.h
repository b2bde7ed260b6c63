// Run the threads of one block, each until it must wait.
//
// Lanes are not in step. They meet only at subgroup operations, where those at the earliest point of the program go
// first. Since points are numbered in structured order, lanes that parted at a branch are together again after it.

// What a thread keeps: its registers, its variables with their twins, and its offers.
static u8 *frame_of(Engine *e, Thread *t) { return e->block->frames + t->number * e->frame_stride; }
static Offer *offers_of(Engine *e, Thread *t) {
    return (Offer *)(frame_of(e, t) + e->request->frame_bytes + 2 * e->request->variable_bytes);
}
static u32 site_at(Engine *e, Thread *t) { return t->state == ENDED ? EXITED : e->request->points[t->point]; }
static Who waiting(Engine *e, Thread *t) { return (Who){e->block->number, t->number, site_at(e, t)}; }

static void resume(Engine *e, Thread *t) {
    Request *r = e->request;
    u8 *frame = frame_of(e, t);
    e->thread = t;
    e->variables = frame + r->frame_bytes;
    e->offer = offers_of(e, t);
    e->spinning = t->spins, e->yielding = 0;
    copy(e->special + LOCAL_ID, e->positions[t->number], sizeof *e->positions);
    copy(e->special + ACTIVE, t->active, sizeof t->active);
    e->special[FLAT_ID] = t->number;
    e->fuel -= 24 + (t->point ? 0 : r->straight_steps);
    retag(e);
    t->point = r->code(e, frame, e->variables, t->point);
    Site *site = t->point ? &e->sites[r->points[t->point]] : 0;
    t->state = !site ? ENDED : site->action == POLL ? SPINNING : site->meets == BLOCK ? AT_BLOCK : AT_SUBGROUP;
    t->spins = e->spinning && t->state != SPINNING;
}

static void let_pass(Engine *e, Party *party) {
    Site *site = &e->sites[e->request->points[party->point]];
    u64 active[2] = {0}, offers = e->request->offers;
    if (site->action == BARRIER) pass_barrier(e, party, site);
    if (site->action == EXCHANGE) EACH_MEMBER(t, party) {
        u32 lane = t - party->first;
        active[lane / GROUP] |= bit_of(lane);
        // A copy, because the first to go on may make its next offer before the last has read this one.
        copy((Offer *)e->block->offers + t->number * offers, offers_of(e, t), site->size * sizeof(Offer));
    }
    EACH_MEMBER(t, party) t->state = READY, copy(t->active, active, sizeof active);
}

static Thread *absentee(Party *party) {
    for (Thread *t = party->first; t < party->end; t++)
        if (t->point != party->point) return t;
    return 0;
}

// Lets the earliest party of a subgroup go on, if it has one that can.
static int meet_in_subgroup(Engine *e, Thread *first, Thread *end) {
    for (u32 after = 0;;) {
        Party party = {first, end, ~0u, SUBGROUP};
        for (Thread *t = first; t < end; t++)
            if (t->state == AT_SUBGROUP && t->point > after) party.point = MIN(party.point, t->point);
        if (party.point == ~0u) return 0;
        party.is_whole = !absentee(&party);
        if (party.is_whole || !(e->sites[e->request->points[party.point]].traits & WHOLE)) return let_pass(e, &party), 1;
        after = party.point;
    }
}

// Gives whether a lane spins. The others wait for it, unless all else is stuck and it spins without them.
static int run_subgroup(Engine *e, u32 start) {
    Thread *first = e->block->threads + start;
    u32 count = MIN(e->width, e->threads - start), shuffle = e->block->shuffle & (e->width - 1);
    for (;;) {
        int spins = 0, meets = 0, impatient = e->is_impatient;
        for (u32 turn = 0; turn < e->width && e->fuel >= 0; turn++) {
            if ((turn ^ shuffle) >= count) continue;
            Thread *t = first + (turn ^ shuffle);
            int had_spun = t->state == SPINNING;
            if (t->state <= SPINNING) resume(e, t);
            impatient &= had_spun || t->state != SPINNING;
            spins |= t->state == SPINNING;
            meets |= t->state == AT_SUBGROUP;
        }
        if (e->fuel < 0 || !meets || (spins && (!impatient || e->is_preempted))) return spins;
        if (!meet_in_subgroup(e, first, first + count)) return spins;
        if (spins) return e->is_impatient = 0, spins;
    }
}

static u64 mix_bytes(Engine *e, u64 hash, u8 *data, u64 bytes) {
    for (u64 at = 0, word; at + sizeof word <= bytes; at += sizeof word) copy(&word, data + at, sizeof word), hash = mix(hash, word);
    e->fuel -= bytes / 4;
    return hash;
}

// Of all that decides what the block does next.
static u64 fingerprint(Engine *e) {
    u64 hash = mix_bytes(e, e->changes, e->block->frames, e->threads * e->frame_stride);
    for (Thread *t = e->block->threads; t < e->block->threads + e->threads; t++) hash = mix(hash, t->point);
    for (Memory *each = e->request->memories; each < e->request->memories + e->request->memory_count; each++)
        if (each->space == SHARED) hash = mix_bytes(e, hash, each->data, each->size);
    return hash;
}

enum Rest { DONE, STUCK, TIRED };
enum { TURNS_OF_SPINNING = 256 };

// A block is stuck when its spinning has brought it back to a state that it was in: only another block can help it.
static enum Rest run_block(Engine *e) {
    Thread *threads = e->block->threads;
    u64 earlier = 0, turns = 0;
    while (e->fuel >= 0) {
        int spins = 0;
        for (u32 turn = 0; turn < 1u << e->thread_bits; turn += e->width) {
            u32 start = (turn ^ e->block->shuffle) & -e->width;
            if (start < e->threads) spins |= run_subgroup(e, start);
        }
        if (e->fuel < 0) break;
        if (e->is_preempted) return e->is_preempted = 0, TIRED;
        if (spins) {
            u64 now = fingerprint(e);
            if (now == earlier) return STUCK;
            if (++turns >= TURNS_OF_SPINNING) return TIRED;
            if (!(turns & (turns - 1))) earlier = now;
            continue;
        }
        Thread *waiter = threads;
        while (waiter < threads + e->threads && waiter->state == ENDED) waiter++;
        if (waiter == threads + e->threads) break;
        Party party = {threads, threads + e->threads, waiter->point, BLOCK, 1};
        if (waiter->state == AT_SUBGROUP) {
            party.first = threads + (waiter->number & -e->width);
            party.end = party.first + MIN(e->width, party.end - party.first);
        }
        Thread *missing = absentee(&party);
        if (missing) return report(e, DIVERGENCE, waiting(e, waiter), waiting(e, missing), 0, 0, 0), DONE;
        if (e->sites[site_at(e, waiter)].action == BARRIER && e->sites[site_at(e, waiter)].size)
            for (Thread *t = party.first; t < party.end; t++)
                if (offers_of(e, t)->bits != offers_of(e, waiter)->bits)
                    return report(e, OTHER_TURN, waiting(e, waiter), waiting(e, t), 0, 0, 0), DONE;
        let_pass(e, &party);
    }
    return DONE;
}
