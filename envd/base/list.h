/* Circular doubly linked lists, with the link inside the item. A zeroed link is on no list. */
#pragma once

#include "base/util.h"

struct list {
	struct list *prev, *next;
};

#define LIST_INIT(head) \
	{ \
		&(head), &(head) \
	}

#define list_each(link, head) \
	for (struct list * (link) = (head)->next; (link) != (head); (link) = (link)->next)

/* The body may remove the current link, and no other. */
#define list_each_safe(link, head) \
	for (struct list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head); \
	     (link) = link##_next, link##_next = (link)->next)

static inline void
list_init(struct list *head)
{
	head->prev = head->next = head;
}

static inline bool
list_is_empty(const struct list *head)
{
	return head->next == head;
}

static inline bool
list_is_linked(const struct list *link)
{
	return link->next != NULL;
}

static inline void
list_append(struct list *head, struct list *link)
{
	link->prev = head->prev;
	link->next = head;
	head->prev->next = link;
	head->prev = link;
}

/* Does nothing to a link that is on no list. */
static inline void
list_remove(struct list *link)
{
	if (!list_is_linked(link))
		return;
	link->prev->next = link->next;
	link->next->prev = link->prev;
	link->prev = link->next = NULL;
}

/* Removes and returns the first link, or NULL. */
static inline struct list *
list_shift(struct list *head)
{
	struct list *first = head->next;

	if (first == head)
		return NULL;
	head->next = first->next;
	head->next->prev = head;
	first->prev = first->next = NULL;
	return first;
}
