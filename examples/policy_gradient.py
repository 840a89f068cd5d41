"""Balances a pole on a cart, by policy gradients with a learned baseline.

The policy is called once per move from a Python loop, and each update has a different length.
"""

import argparse

import numpy as np

import eagerflow as tf

LONGEST_EPISODE, EPISODES_PER_UPDATE, DISCOUNT, UNITS = 200, 8, 0.98, 32


def moved(state, push_right):
    """The position, speed, angle and spin 20 ms later, for a 1 kg cart with a 1 m, 0.1 kg pole."""
    _, speed, angle, spin = state
    sin, cos = np.sin(angle), np.cos(angle)
    thrust = ((10 if push_right else -10) + 0.05 * spin**2 * sin) / 1.1
    turning = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return state + 0.02 * np.array([speed, thrust - 0.05 * turning * cos / 1.1, spin, turning])


def has_fallen(state):
    return abs(state[0]) > 2.4 or abs(state[2]) > np.radians(12)


class Agent(tf.Module):
    def __init__(self):
        super().__init__()
        initializer = tf.initializers.Orthogonal()
        self.hidden = tf.Variable(3 * initializer([4, UNITS]))
        self.bias = tf.Variable(tf.zeros([UNITS]))
        self.actor = tf.Variable(tf.zeros([UNITS, 2]))
        self.critic = tf.Variable(tf.zeros([UNITS]))

    def __call__(self, states):
        """The logits of the two moves, and the expected return."""
        features = tf.tanh(tf.nn.bias_add(states @ self.hidden, self.bias))
        return features @ self.actor, tf.linalg.matvec(features, self.critic)

    @tf.function(input_signature=[tf.TensorSpec([4], tf.float32)])
    def act(self, state):
        logits, _ = self(tf.expand_dims(state, 0))
        return tf.squeeze(tf.random.categorical(logits, 1, dtype=tf.int32))


def play(agent, generator):
    """One episode: its states and actions, and whether the pole stayed up after each."""
    state, moves = generator.uniform(-0.05, 0.05, 4), []
    while len(moves) < LONGEST_EPISODE and not has_fallen(state):
        action = int(agent.act(state.astype(np.float32)))
        before, state = state, moved(state, action)
        moves.append((before, action, not has_fallen(state)))
    return moves


def train(updates):
    agent, optimizer, generator = Agent(), tf.optimizers.Adam(0.02), np.random.default_rng(0)
    vectors = [tf.TensorSpec([None], dtype) for dtype in (tf.int32, tf.bool)]

    @tf.function(input_signature=[tf.TensorSpec([None, 4]), *vectors])
    def update(states, actions, stayed_up):
        # A fall costs 1, and earlier moves share the blame.
        returns = tf.scan(
            lambda later, is_up: tf.where(is_up, DISCOUNT * later, -1.0),
            stayed_up,
            initializer=tf.constant(0.0),
            reverse=True,
        )
        with tf.GradientTape() as tape:
            logits, values = agent(states)
            advantages = tf.stop_gradient(returns - values)
            advantages -= tf.reduce_mean(advantages)
            advantages = tf.math.divide_no_nan(advantages, tf.math.reduce_std(advantages))
            chosen = tf.gather(tf.nn.log_softmax(logits), actions, batch_dims=1)
            loss = tf.reduce_mean(tf.math.squared_difference(values, returns) - advantages * chosen)
        variables = agent.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    for number in range(1, updates + 1):
        moves = [move for _ in range(EPISODES_PER_UPDATE) for move in play(agent, generator)]
        states, actions, stayed_up = zip(*moves, strict=True)
        update(np.float32(states), np.int32(actions), np.array(stayed_up))
        if number % 10 == 0 or number == updates:
            print(f"update {number}: mean episode length {len(moves) / EPISODES_PER_UPDATE:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=50)
    options = parser.parse_args()
    tf.random.set_seed(0)
    train(options.updates)
