// Let threads that wait for each other go on: those at one point, those that a mask names, and those that are counted.

// What a thread keeps: its registers, its variables with their twins, and its offers.
static u8 *frame_of(Engine *e, Thread *t) { return e->block->frames + t->number * e->frame_stride; }
static Offer *offers_of(Engine *e, Thread *t) {
    return (Offer *)(frame_of(e, t) + e->request->frame_bytes + 2 * e->request->variable_bytes);
}
static u32 site_at(Engine *e, Thread *t) { return t->state == ENDED ? EXITED : e->request->points[t->point]; }
static Site *wait_of(Engine *e, Thread *t) { return &e->sites[e->request->points[t->point]]; }
static Who waiting(Engine *e, Thread *t) { return (Who){e->block->number, t->number, site_at(e, t)}; }

static void let_pass(Engine *e, Party *party, Site *site) {
    u64 active[2] = {0}, offers = e->request->offers;
    if (site->action == BARRIER) pass_barrier(e, party, site);
    if (site->action == EXCHANGE) EACH_MEMBER(t, party) {
        u32 lane = t - party->first;
        if (t->state == ENDED) continue;
        active[lane / GROUP] |= bit_of(lane);
        // A copy, because the first to go on may make its next offer before the last has read this one.
        copy((Offer *)e->block->offers + t->number * offers, offers_of(e, t), site->size * sizeof(Offer));
    }
    EACH_MEMBER(t, party) {
        if (t->state != ENDED) t->state = READY;
        t->party = 0;
        copy(t->active, active, sizeof active);
    }
}

static Thread *absentee(Party *party) {
    for (Thread *t = party->first; t < party->end; t++)
        if (t->point != party->point) return t;
    return 0;
}

static Party subgroup_of(Engine *e, Thread *t) {
    u32 start = t->number & -e->width;
    Thread *first = e->block->threads + start;
    return (Party){first, first + MIN(e->width, e->threads - start), t->point, SUBGROUP, 1};
}

// Lets the earliest party of a subgroup go on, if it has one that can.
static int meet_in_subgroup(Engine *e, Thread *first, Thread *end) {
    for (u32 after = 0;;) {
        Party party = {first, end, ~0u, SUBGROUP};
        for (Thread *t = first; t < end; t++)
            if (t->state == AT_SUBGROUP && t->point > after) party.point = MIN(party.point, t->point);
        if (party.point == ~0u) return 0;
        Site *site = &e->sites[e->request->points[party.point]];
        party.is_whole = !absentee(&party);
        if (party.is_whole || !(site->traits & WHOLE)) return let_pass(e, &party, site), 1;
        after = party.point;
    }
}

static int excuses_exit(Engine *e, Thread *t) { return wait_of(e, t)->traits & INDEPENDENT && !e->request->is_strict; }

static int wait_alike(Engine *e, Thread *a, Thread *b) {
    return a->point == b->point || (wait_of(e, a)->kind && wait_of(e, a)->kind == wait_of(e, b)->kind && !e->request->is_strict);
}

// --- Lanes that a mask names ---

static u64 all_lanes(Party *party) { return ~0ull >> (GROUP - (party->end - party->first)); }
static u64 mask_of(Engine *e, Thread *t, Party *party) { return offers_of(e, t)[wait_of(e, t)->size].bits & all_lanes(party); }

// A lane that the thread waits for, and that is not there.
static Thread *awaited_lane(Engine *e, Thread *t, Party *party, u64 mask) {
    for (u64 rest = mask; rest; rest &= rest - 1) {
        Thread *other = party->first + __builtin_ctzll(rest);
        if (other->state == ENDED ? !excuses_exit(e, t)
                                  : other->state != AT_MASK || !wait_alike(e, t, other) || mask_of(e, other, party) != mask)
            return other;
    }
    return 0;
}

static int meet_by_masks(Engine *e, Thread *first, Thread *end) {
    int met = 0;
    for (Thread *t = first, *unmet = 0; t < end; t++) {
        if (t->state != AT_MASK) continue;
        Party party = {first, end, CHOSEN, SUBGROUP};
        u64 mask = mask_of(e, t, &party);
        if (!(mask >> (t - first) & 1)) {
            report(e, OUTSIDE_MASK, waiting(e, t), nobody, 0, mask, 0);
            // It goes on as if all had given what it gave, so that this one fault has no others in its wake.
            t->party = CHOSEN;
            let_pass(e, &party, wait_of(e, t));
            t->active[1] = ALONE;
            met = 1;
        } else if (unmet && unmet->point == t->point && mask_of(e, unmet, &party) == mask) {
            continue;
        } else if (awaited_lane(e, t, &party, mask)) {
            unmet = t;
        } else {
            for (u64 rest = mask; rest; rest &= rest - 1) first[__builtin_ctzll(rest)].party = CHOSEN;
            party.is_whole = mask == all_lanes(&party);
            let_pass(e, &party, wait_of(e, t));
            met = 1;
        }
    }
    return met;
}

// What a lane offered at the exchange that the running thread has just left.
Offer *cw_lane(Engine *e, u32 lane, u32 slot) {
    Thread *t = e->thread;
    if (lane >= e->width) return &e->absent[1];
    if (slot >= e->request->offers) return &e->absent[0];
    if (likely(t->active[lane / GROUP] & bit_of(lane)))
        return (Offer *)e->block->offers + ((t->number & -e->width) + lane) * e->request->offers + slot;
    if (!(wait_of(e, t)->traits & NAMED)) return &e->absent[0];
    if (t->active[1] == ALONE) return (Offer *)e->block->offers + t->number * e->request->offers + slot;
    Party party = subgroup_of(e, t);
    Extras *extras = extras_of(e, t);
    extras->missed_at = site_at(e, t) + 1, extras->missed_lane = lane, extras->missed_mask = mask_of(e, t, &party);
    return &e->absent[0];
}

// --- Barriers of a block ---

// builder.py's `barrier` gives the order of the offers.
enum { TURN, NAME, COUNT, VOTE };

static u32 offered(Engine *e, Thread *t, u32 slot) { return wait_of(e, t)->traits & NAMED ? offers_of(e, t)[slot].bits : 0; }
static NamedBarrier *barrier_of(Engine *e, Thread *t) { return &e->block->barriers[offered(e, t, NAME) % NAMES]; }

// The low word counts the votes, and the high word the voters.
static u64 tally(Engine *e, Party *party) {
    u64 sum = 0;
    for (Thread *t = party->first; t < party->end; t++)
        if (t->state != ENDED) sum += 1ull << 32 | offered(e, t, VOTE);
    return sum;
}

// A thread of the party that is not with the waiter.
static Thread *stray(Engine *e, Party *party, Thread *waiter) {
    if (!(wait_of(e, waiter)->traits & INDEPENDENT)) return absentee(party);
    for (Thread *t = party->first; t < party->end; t++)
        if (t->state == ENDED ? !excuses_exit(e, waiter)
                              : t->state != waiter->state || !wait_alike(e, waiter, t) ||
                                    offered(e, t, NAME) != offered(e, waiter, NAME) ||
                                    offered(e, t, COUNT) != offered(e, waiter, COUNT))
            return t;
    return 0;
}

static Thread *first_alive(Thread *first, Thread *end) {
    while (first < end && first->state == ENDED) first++;
    return first < end ? first : 0;
}

static void pass_together(Engine *e, Party *party, Site *site) {
    u64 votes = site->traits & NAMED ? tally(e, party) : 0;
    party->point = CHOSEN;
    for (Thread *t = party->first; t < party->end; t++) t->party = CHOSEN;
    let_pass(e, party, site);
    if (votes)
        for (Thread *t = party->first; t < party->end; t++) t->active[0] = votes;
}

// A subgroup arrives as one, and counts as its whole width.
static void arrive(Engine *e, Party *party, Thread *waiter) {
    NamedBarrier *barrier = barrier_of(e, waiter);
    Site *site = wait_of(e, waiter);
    if (!barrier->arrived) barrier->expected = offered(e, waiter, COUNT);
    barrier->arrived += e->width;
    pass_together(e, party, site);
    barrier->votes += waiter->active[0];
    EACH_CLASS(class, site->releases) {
        Snapshot now = snapshot(e, waiter, class);
        barrier->known[class] = join(e, barrier->known[class], event_of(e, waiter, &now));
        if (e->hands_over) take_relay(e, &barrier->relays[class], waiter, class, DEVICE, 1);
    }
    for (Thread *t = party->first; t < party->end && !(site->traits & ARRIVES); t++)
        if (t->state != ENDED) t->state = ARRIVED;
}

static void open_barrier(Engine *e, NamedBarrier *barrier) {
    for (Thread *t = e->block->threads; t < e->block->threads + e->threads; t++) {
        if (t->state != ARRIVED || barrier_of(e, t) != barrier) continue;
        EACH_CLASS(class, wait_of(e, t)->acquires) {
            t->known[class] = barrier->known[class];
            if (e->hands_over) give_relay(e, &barrier->relays[class], t, class, DEVICE);
        }
        t->state = READY, t->active[0] = barrier->votes;
    }
    *barrier = (NamedBarrier){0};
}

// Gives whether any thread got further.
static int meet_by_counts(Engine *e) {
    int met = 0;
    u32 exited = 0, held = 0;
    NamedBarrier *holder = 0;
    for (u32 turn = 0; turn < 1u << e->thread_bits; turn += e->width) {
        u32 start = (turn ^ e->block->shuffle) & -e->width;
        if (start >= e->threads) continue;
        Party party = subgroup_of(e, e->block->threads + start);
        Thread *waiter = first_alive(party.first, party.end);
        exited += waiter ? 0 : e->width;
        if (waiter && waiter->state == ARRIVED) holder = barrier_of(e, waiter), held += e->width;
        if (!waiter || waiter->state != AT_BLOCK) continue;
        NamedBarrier *barrier = barrier_of(e, waiter);
        if (!(wait_of(e, waiter)->traits & COUNTED || barrier->arrived) || stray(e, &party, waiter)) continue;
        arrive(e, &party, waiter);
        if (barrier->arrived >= barrier->expected) open_barrier(e, barrier);
        met = 1;
    }
    if (met || !holder || exited + held < e->threads) return met;
    // All that live are held. A barrier that waits only for threads that have exited opens.
    for (NamedBarrier *each = e->block->barriers; each < e->block->barriers + NAMES; each++)
        if (each->arrived && each->arrived + exited >= each->expected) open_barrier(e, each), met = 1;
    return met;
}

// --- When no thread can run ---

static void report_unmet_mask(Engine *e, Thread *t) {
    Party party = subgroup_of(e, t);
    u64 mask = mask_of(e, t, &party);
    Thread *other = awaited_lane(e, t, &party, mask);
    if (other->state == AT_MASK && wait_alike(e, t, other))
        report(e, MASKS_DIFFER, waiting(e, t), waiting(e, other), 0, mask, mask_of(e, other, &party));
    else if (e->request->is_strict && other->state != AT_BLOCK && !ignores(e, DIVERGENCE))
        report(e, DIVERGENCE, waiting(e, t), waiting(e, other), 0, 0, 0);
    else report(e, NEVER_MEET, waiting(e, t), waiting(e, other), 0, 0, 0);
}

// Lets the block pass its barrier, or reports why it cannot. Gives whether it goes on.
static int meet_in_block(Engine *e) {
    Thread *threads = e->block->threads, *end = threads + e->threads, *waiter = first_alive(threads, end);
    if (!waiter) return 0;
    Party party = {threads, end, waiter->point, BLOCK, 1};
    Site *site = wait_of(e, waiter);
    Thread *missing = stray(e, &party, waiter);
    if (!missing && waiter->state == AT_BLOCK) {
        for (Thread *t = waiter; t < end && site->action == BARRIER && site->size && !ignores(e, OTHER_TURN); t++)
            if (t->state != ENDED && offers_of(e, t)[TURN].bits != offers_of(e, waiter)[TURN].bits) {
                report(e, OTHER_TURN, waiting(e, waiter), waiting(e, t), 0, 0, 0);
                if (may_allow(e, OTHER_TURN)) break;
                return 0;
            }
        if (site->traits & INDEPENDENT) pass_together(e, &party, site);
        else let_pass(e, &party, site);
        return 1;
    }
    for (Thread *t = waiter; t < end; t++)
        if (t->state == AT_MASK) return report_unmet_mask(e, t), 0;
    // A subgroup that has come apart is the likelier cause.
    for (Thread *t = waiter; t < end && (t == waiter || site->traits & INDEPENDENT); t++) {
        if (t->state != AT_SUBGROUP && !(t->state == AT_BLOCK && wait_of(e, t)->traits & COUNTED)) continue;
        party = subgroup_of(e, t);
        Thread *apart = stray(e, &party, t);
        return report(e, ignores(e, DIVERGENCE) ? NEVER_MEET : DIVERGENCE, waiting(e, t), waiting(e, apart ? apart : t), 0, 0, 0), 0;
    }
    for (Thread *t = waiter; t < end; t++)
        if (t->state == ARRIVED)
            return report(e, TOO_FEW_ARRIVE, waiting(e, t), nobody, 0, barrier_of(e, t)->arrived, barrier_of(e, t)->expected), 0;
    report(e, DIVERGENCE, waiting(e, waiter), waiting(e, missing), 0, 0, 0);
    if (!ignores(e, DIVERGENCE) && !may_allow(e, DIVERGENCE)) return 0;
    return pass_together(e, &party, site), 1;
}
